//! A PostgreSQL database and a place in a bucket for one test.

use std::path::Path;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};

use super::files_below;

fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(work)
}

fn unique_name() -> String {
    format!("test_{:x}", getrandom::u64().unwrap())
}

pub fn sql(url: &str, statement: &str) {
    sqlx::any::install_default_drivers();
    block_on(async {
        let mut connection = AnyConnection::connect(url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(statement))
            .execute(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
    });
}

/// The first column of each row, which must be text.
pub fn select(url: &str, query: &str) -> Vec<String> {
    sqlx::any::install_default_drivers();
    block_on(async {
        let mut connection = AnyConnection::connect(url).await.unwrap();
        let rows = sqlx::query(AssertSqlSafe(query))
            .fetch_all(&mut connection)
            .await
            .unwrap();
        connection.close().await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    })
}

pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new() -> Option<Self> {
        let (server, name) = (std::env::var("TEST_POSTGRES_URL").ok()?, unique_name());
        sql(
            &format!("{server}/postgres"),
            &format!("CREATE DATABASE {name}"),
        );
        Some(Self {
            url: format!("{server}/{name}"),
        })
    }

    /// The server's host and port.
    pub fn address(&self) -> &str {
        self.url.split(['@', '/']).nth(3).unwrap()
    }

    pub fn name(&self) -> &str {
        self.url.rsplit('/').next().unwrap()
    }

    /// Its URL by way of a relay or a pooler.
    pub fn url_through(&self, address: &str) -> String {
        self.url.replace(self.address(), address)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let (server, name) = self.url.rsplit_once('/').unwrap();
        sql(
            &format!("{server}/postgres"),
            &format!("DROP DATABASE {name} WITH (FORCE)"),
        );
    }
}

#[derive(Clone)]
pub struct Bucket {
    pub endpoint: String,
    prefix: String,
}

impl Bucket {
    pub fn new() -> Option<Self> {
        Some(Self {
            endpoint: std::env::var("TEST_S3_ENDPOINT").ok()?,
            prefix: unique_name(),
        })
    }

    pub fn variables(&self) -> [(&'static str, String); 4] {
        [
            ("WHEELYARD_STORAGE", format!("s3://wheels/{}", self.prefix)),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ACCESS_KEY_ID", "test-key".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "test-secret".to_owned()),
        ]
    }

    fn client(&self) -> AmazonS3 {
        let builder = AmazonS3Builder::new()
            .with_bucket_name("wheels")
            .with_endpoint(&self.endpoint)
            .with_allow_http(true);
        builder
            .with_access_key_id("test-key")
            .with_secret_access_key("test-secret")
            .build()
            .unwrap()
    }

    pub fn objects(&self) -> usize {
        let blobs = format!("{}/blobs", self.prefix).into();
        block_on(self.client().list(Some(&blobs)).try_collect::<Vec<_>>())
            .unwrap()
            .len()
    }

    /// Stores each file below `folder` under its path there.
    pub fn fill_from(&self, folder: &Path) {
        let client = self.client();
        block_on(async {
            for file in files_below(folder) {
                let key = format!(
                    "{}/{}",
                    self.prefix,
                    file.strip_prefix(folder).unwrap().display()
                );
                client
                    .put(&key.into(), std::fs::read(file).unwrap().into())
                    .await
                    .unwrap();
            }
        });
    }
}
