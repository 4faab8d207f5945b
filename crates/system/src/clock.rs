//! The time of day. Nothing else asks the system for it, so that tests can move it.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use model::time::Moment;

#[derive(Clone)]
pub struct Clock {
    /// Holds a number of seconds that is added to the system's time. Release builds have none.
    offset_file: Option<Arc<Path>>,
}

impl Clock {
    /// A clock that no test moves, for times that another machine has given.
    pub fn of_system() -> Self {
        Self { offset_file: None }
    }

    pub fn from_environment() -> Self {
        let named = if cfg!(debug_assertions) {
            std::env::var_os("WHEELYARD_CLOCK_FILE")
        } else {
            None
        };
        Self {
            offset_file: named.map(|path| Path::new(&path).into()),
        }
    }

    pub fn now(&self) -> Moment {
        let now = Moment::from(SystemTime::now());
        let Some(file) = &self.offset_file else {
            return now;
        };
        let seconds = std::fs::read_to_string(file)
            .ok()
            .and_then(|text| text.trim().parse::<i64>().ok());
        Moment(now.0 + seconds.unwrap_or(0) * 1_000_000)
    }
}
