//! The machines that environments are judged for.

use model::fleet::MachineSpec;
use model::refusal::Result;

use super::connection::Conn;
use super::value::{from_json, to_json};

/// The queries about machines.
pub struct MachineQueries<'a> {
    conn: &'a mut Conn,
}

impl Conn {
    pub fn machines(&mut self) -> MachineQueries<'_> {
        MachineQueries { conn: self }
    }
}

impl MachineQueries<'_> {
    /// All machines, by name.
    pub async fn all(&mut self) -> Result<Vec<MachineSpec>> {
        let machine = |(definition,): (String,)| from_json::<MachineSpec>(&definition);
        let mut machines = self
            .conn
            .all("SELECT definition FROM machines", args![], machine)
            .await?;
        machines.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(machines)
    }

    pub async fn save(&mut self, machine: &MachineSpec) -> Result<()> {
        let sql = "INSERT INTO machines (name, definition) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET definition = $2";
        self.conn
            .run(sql, args![&machine.name, to_json(machine)?])
            .await
            .map(drop)
    }

    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.conn
            .run("DELETE FROM machines WHERE name = $1", args![name])
            .await
            .map(drop)
    }
}
