//! Running statements, binding values and reading rows.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe, Row as _, SqlSafeStr, Transaction};

use crate::model::refusal::{Cause, Refusal, Result};
use crate::model::time::Moment;

/// Rows per statement where many are written at once, well within both databases' limits on parameters.
const BATCH_ROWS: usize = 200;

pub enum Conn {
    Pooled(PoolConnection<Any>),
    Transaction(Transaction<'static, Any>),
}

/// The only column types in use: both databases treat them alike.
#[derive(Clone)]
pub(super) enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Vec<u8>),
}

macro_rules! values {
    ($($type:ty => |$value:ident| $made:expr),* $(,)?) => {$(
        impl From<$type> for Value {
            fn from($value: $type) -> Self {
                $made
            }
        }
    )*};
}

values! {
    i64 => |number| Self::Int(Some(number)),
    Option<i64> => |number| Self::Int(number),
    u64 => |number| Self::Int(number.try_into().ok()),
    bool => |flag| Self::Int(Some(flag.into())),
    Moment => |moment| Self::Int(Some(moment.0)),
    Option<Moment> => |moment| Self::Int(moment.map(|moment| moment.0)),
    // PostgreSQL takes no NUL in text.
    Option<&str> => |text| Self::Text(text.map(|text| text.replace('\0', "\u{fffd}"))),
    &str => |text| Some(text).into(),
    &String => |text| text.as_str().into(),
    String => |text| text.as_str().into(),
    &[u8] => |bytes| Self::Bytes(bytes.to_vec()),
}

/// Reads a row's columns from left to right.
pub(super) struct Row {
    row: AnyRow,
    column: usize,
}

impl Row {
    pub fn next<T: for<'r> sqlx::Decode<'r, Any> + sqlx::Type<Any>>(&mut self) -> Result<T> {
        self.column += 1;
        self.row.try_get(self.column - 1).map_err(Refusal::internal)
    }

    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.next::<i64>()? != 0)
    }

    pub fn size(&mut self) -> Result<u64> {
        Ok(self.next::<i64>()?.unsigned_abs())
    }

    pub fn moment(&mut self) -> Result<Moment> {
        self.next().map(Moment)
    }

    pub fn optional_moment(&mut self) -> Result<Option<Moment>> {
        Ok(self.next::<Option<i64>>()?.map(Moment))
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.next::<String>()?).map_err(Refusal::internal)
    }
}

pub(super) fn json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Refusal::internal)
}

fn query(sql: impl SqlSafeStr, values: Vec<Value>) -> Query<'static, Any, AnyArguments> {
    values.into_iter().fold(sqlx::query(sql), |query, value| match value {
        Value::Int(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Bytes(bytes) => query.bind(bytes),
    })
}

/// `$first, $first + 1, ...`, `count` of them.
pub(super) fn placeholders(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

impl Conn {
    fn inner(&mut self) -> &mut AnyConnection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Transaction(transaction) => transaction,
        }
    }

    pub(super) async fn commit(self) -> Result<()> {
        match self {
            Self::Pooled(_) => Ok(()),
            Self::Transaction(transaction) => transaction.commit().await.map_err(refusal),
        }
    }

    /// Gives the number of rows changed.
    pub(super) async fn run(&mut self, sql: impl SqlSafeStr, values: Vec<Value>) -> Result<u64> {
        Ok(query(sql, values).execute(self.inner()).await.map_err(refusal)?.rows_affected())
    }

    pub(super) async fn script(&mut self, sql: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(self.inner()).await.map(drop).map_err(refusal)
    }

    pub(super) async fn all<T>(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        use futures_util::TryStreamExt;
        let mut rows = query(sql, values).fetch(self.inner());
        let mut found = Vec::new();
        while let Some(row) = rows.try_next().await.map_err(refusal)? {
            found.push(read(&mut Row { row, column: 0 })?);
        }
        Ok(found)
    }

    pub(super) async fn optional<T>(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, read).await?.pop())
    }

    pub(super) async fn number(&mut self, sql: impl SqlSafeStr, values: Vec<Value>) -> Result<i64> {
        Ok(self.optional(sql, values, Row::next::<Option<i64>>).await?.flatten().unwrap_or(0))
    }

    /// Runs `head VALUES (...), (...) tail` over all of `rows`.
    pub(super) async fn insert_many(&mut self, head: &str, rows: Vec<Vec<Value>>, tail: &str) -> Result<()> {
        for batch in rows.chunks(BATCH_ROWS) {
            let tuple = |(at, row): (usize, &Vec<Value>)| format!("({})", placeholders(at * row.len() + 1, row.len()));
            let tuples: Vec<String> = batch.iter().enumerate().map(tuple).collect();
            self.run(AssertSqlSafe(format!("{head} VALUES {} {tail}", tuples.join(", "))), batch.concat()).await?;
        }
        Ok(())
    }
}

pub(super) fn refusal(error: sqlx::Error) -> Refusal {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    // SQLite's codes are numbers whose low byte is the kind. PostgreSQL's have five characters.
    let sqlite = code.parse::<u32>().ok().filter(|_| code.len() < 5).map(|code| code & 0xff);
    let class = code.get(..2).filter(|_| sqlite.is_none());
    if sqlite == Some(13) || code == "53100" {
        return std::io::Error::from(std::io::ErrorKind::StorageFull).into();
    }
    let is_outage = matches!(sqlite, Some(5 | 6 | 10 | 14))
        || matches!(class, Some("08" | "25" | "28" | "3D" | "53" | "55" | "57" | "58"))
        || matches!(
            error,
            sqlx::Error::Io(_)
                | sqlx::Error::Tls(_)
                | sqlx::Error::Protocol(_)
                | sqlx::Error::PoolTimedOut
                | sqlx::Error::PoolClosed
        );
    if !is_outage {
        return Refusal::internal(error);
    }
    tracing::debug!(%error, "a query failed");
    unavailable()
}

pub(super) fn unavailable() -> Refusal {
    Refusal::new(Cause::Unavailable, "The database does not answer. Try again in a moment.")
}
