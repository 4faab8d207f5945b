//! Blocks.

use model::refusal::Result;
use model::upstream::block::Block;

use super::connection::Conn;
use super::value::{from_json, to_json};

/// The queries about blocks.
pub struct BlockQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn blocks(&mut self) -> BlockQueries<'_> {
        BlockQueries { conn: self }
    }
}

impl BlockQueries<'_> {
    /// All blocks, each with its id, oldest first.
    pub async fn all(&mut self) -> Result<Vec<(i64, Block)>> {
        let block = |(id, definition): (i64, String)| Ok((id, from_json(&definition)?));
        self.conn
            .all(
                "SELECT id, definition FROM blocks ORDER BY id",
                args![],
                block,
            )
            .await
    }

    pub async fn insert(&mut self, id: i64, block: &Block) -> Result<()> {
        self.conn
            .run(
                "INSERT INTO blocks (id, definition) VALUES ($1, $2)",
                args![id, to_json(block)?],
            )
            .await
            .map(drop)
    }

    pub async fn delete(&mut self, id: i64) -> Result<()> {
        self.conn
            .run("DELETE FROM blocks WHERE id = $1", args![id])
            .await
            .map(drop)
    }
}
