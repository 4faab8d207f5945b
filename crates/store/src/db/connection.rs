//! Running statements on either database.

use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{
    AssertSqlSafe, Database, Encode, FromRow, Postgres, SqlSafeStr, SqlStr, Sqlite, Transaction,
    Type,
};
use tokio::sync::OwnedSemaphorePermit;

use model::refusal::Result;

use super::fault::refusal;
use super::value::{Value, placeholders};

/// Rows per statement where many are written at once, well within both databases' limits on parameters.
const BATCH_ROWS: usize = 200;

/// A connection, or a transaction on one. Each subject has a type for its queries, which a method such as `tokens` gives.
pub struct Conn {
    pub(super) link: Link,
    /// Whether PostgreSQL may keep a prepared statement. A pooler would give its session to someone else.
    pub(super) keeps_statements: bool,
    /// Counts this connection among those that may use its pool at once.
    pub(super) _permit: OwnedSemaphorePermit,
}

pub(super) enum Link {
    Sqlite(PoolConnection<Sqlite>),
    SqliteTransaction(Transaction<'static, Sqlite>),
    /// Always in a transaction: outside one, PgBouncer may send the halves of a statement to different sessions.
    Postgres(Transaction<'static, Postgres>),
}

/// What a row of either database can be read into.
pub(super) trait Record:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send
{
}

impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send> Record for T {}

/// A row of either database.
enum Row {
    Sqlite(SqliteRow),
    Postgres(PgRow),
}

impl From<SqliteRow> for Row {
    fn from(row: SqliteRow) -> Self {
        Self::Sqlite(row)
    }
}

impl From<PgRow> for Row {
    fn from(row: PgRow) -> Self {
        Self::Postgres(row)
    }
}

impl Row {
    fn read<R: Record>(&self) -> Result<R> {
        match self {
            Self::Sqlite(row) => R::from_row(row).map_err(refusal),
            Self::Postgres(row) => R::from_row(row).map_err(refusal),
        }
    }
}

fn bound<DB: Database>(
    sql: impl SqlSafeStr,
    values: Vec<Value>,
) -> Query<'static, DB, DB::Arguments>
where
    Option<i64>: for<'q> Encode<'q, DB> + Type<DB>,
    Option<String>: for<'q> Encode<'q, DB> + Type<DB>,
    Vec<u8>: for<'q> Encode<'q, DB> + Type<DB>,
{
    values
        .into_iter()
        .fold(sqlx::query(sql), |query, value| match value {
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        })
}

/// Evaluates `$run` with the statement and the connection, whose types differ between the databases.
macro_rules! on_either {
    ($conn:expr, $sql:expr, $values:expr, |$query:ident, $connection:ident| $run:expr) => {
        match &mut $conn.link {
            Link::Sqlite(link) => {
                let $query = bound::<Sqlite>($sql, $values);
                let $connection = &mut **link;
                $run
            }
            Link::SqliteTransaction(link) => {
                let $query = bound::<Sqlite>($sql, $values);
                let $connection = &mut **link;
                $run
            }
            Link::Postgres(link) => {
                let $query = bound::<Postgres>($sql, $values).persistent($conn.keeps_statements);
                let $connection = &mut **link;
                $run
            }
        }
    };
}

impl Conn {
    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.link, Link::Postgres(_))
    }

    pub(super) async fn commit(self) -> Result<()> {
        match self.link {
            Link::Sqlite(_) => Ok(()),
            Link::SqliteTransaction(transaction) => transaction.commit().await.map_err(refusal),
            Link::Postgres(transaction) => transaction.commit().await.map_err(refusal),
        }
    }

    /// Runs a statement, and returns the number of rows that it changed.
    pub(super) fn run(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
    ) -> BoxFuture<'_, Result<u64>> {
        self.execute(sql.into_sql_str(), values)
    }

    // This and `each_row` are all that a statement runs through. They are boxed and not generic, so that sqlx's code is
    // compiled once, and not for each of their callers.
    fn execute(&mut self, sql: SqlStr, values: Vec<Value>) -> BoxFuture<'_, Result<u64>> {
        Box::pin(async move {
            on_either!(self, sql, values, |query, connection| {
                Ok(query
                    .execute(connection)
                    .await
                    .map_err(refusal)?
                    .rows_affected())
            })
        })
    }

    fn each_row<'a>(
        &'a mut self,
        sql: SqlStr,
        values: Vec<Value>,
        visit: &'a mut (dyn FnMut(Row) -> Result<()> + Send),
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            on_either!(self, sql, values, |query, connection| {
                let mut rows = query.fetch(connection);
                while let Some(row) = rows.try_next().await.map_err(refusal)? {
                    visit(row.into())?;
                }
            });
            Ok(())
        })
    }

    /// Runs several statements.
    pub(super) async fn script(&mut self, sql: String) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(sql));
        match &mut self.link {
            Link::Sqlite(link) => script.execute(&mut **link).await.map(drop),
            Link::SqliteTransaction(link) => script.execute(&mut **link).await.map(drop),
            Link::Postgres(link) => script.execute(&mut **link).await.map(drop),
        }
        .map_err(refusal)
    }

    /// Turns each row into a `T` as it comes.
    pub(super) async fn all<R: Record, T: Send>(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
        mut convert: impl FnMut(R) -> Result<T> + Send,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        let mut add = |row: Row| {
            found.push(convert(row.read()?)?);
            Ok(())
        };
        self.each_row(sql.into_sql_str(), values, &mut add).await?;
        Ok(found)
    }

    pub(super) async fn optional<R: Record, T: Send>(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
        convert: impl FnMut(R) -> Result<T> + Send,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, values, convert).await?.pop())
    }

    /// The values of a statement's one column.
    pub(super) async fn column<T: Send>(
        &mut self,
        sql: impl SqlSafeStr,
        values: Vec<Value>,
    ) -> Result<Vec<T>>
    where
        (T,): Record,
    {
        self.all(sql, values, |(value,): (T,)| Ok(value)).await
    }

    /// The one number that a statement selects. It is zero if there is no row, or it is NULL.
    pub(super) async fn number(&mut self, sql: impl SqlSafeStr, values: Vec<Value>) -> Result<i64> {
        Ok(self
            .column::<Option<i64>>(sql, values)
            .await?
            .pop()
            .flatten()
            .unwrap_or(0))
    }

    /// Rows whose columns are known only at run time. Each is read as the same kind of value as in `kinds`.
    pub(super) async fn values(
        &mut self,
        sql: String,
        values: Vec<Value>,
        kinds: &[Value],
    ) -> Result<Vec<Vec<Value>>> {
        use sqlx::Row as _;
        on_either!(self, AssertSqlSafe(sql), values, |query, connection| {
            let rows = query.fetch_all(connection).await.map_err(refusal)?;
            let read = rows.iter().map(|row| {
                let read_column = |(at, kind): (usize, &Value)| match kind {
                    Value::Int(_) => row.try_get(at).map(Value::Int),
                    Value::Text(_) => row.try_get(at).map(Value::Text),
                    Value::Bytes(_) => row.try_get(at).map(Value::Bytes),
                };
                kinds
                    .iter()
                    .enumerate()
                    .map(read_column)
                    .collect::<sqlx::Result<_>>()
                    .map_err(refusal)
            });
            read.collect()
        })
    }

    /// Runs `head VALUES (...), (...) tail` over all of `rows`.
    pub(super) async fn insert_many(
        &mut self,
        head: &str,
        rows: Vec<Vec<Value>>,
        tail: &str,
    ) -> Result<()> {
        for batch in rows.chunks(BATCH_ROWS) {
            let tuple = |(at, row): (usize, &Vec<Value>)| {
                format!("({})", placeholders(at * row.len() + 1, row.len()))
            };
            let tuples: Vec<String> = batch.iter().enumerate().map(tuple).collect();
            self.run(
                AssertSqlSafe(format!("{head} VALUES {} {tail}", tuples.join(", "))),
                batch.concat(),
            )
            .await?;
        }
        Ok(())
    }
}
