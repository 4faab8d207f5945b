//! Blocks.

use model::refusal::Result;
use model::upstream::block::Block;

use super::connection::Conn;
use super::value::{from_json, to_json};

impl Conn {
    /// All blocks, each with its id, oldest first.
    pub async fn blocks(&mut self) -> Result<Vec<(i64, Block)>> {
        let block = |(id, definition): (i64, String)| Ok((id, from_json(&definition)?));
        self.all(
            "SELECT id, definition FROM blocks ORDER BY id",
            args![],
            block,
        )
        .await
    }

    pub async fn insert_block(&mut self, id: i64, block: &Block) -> Result<()> {
        self.run(
            "INSERT INTO blocks (id, definition) VALUES ($1, $2)",
            args![id, to_json(block)?],
        )
        .await
        .map(drop)
    }

    pub async fn delete_block(&mut self, id: i64) -> Result<()> {
        self.run("DELETE FROM blocks WHERE id = $1", args![id])
            .await
            .map(drop)
    }
}
