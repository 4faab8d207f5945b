//! What both the server and the commands need of the machine: its clock, its files and the network.

pub mod clock;
pub mod crash;
pub mod data_folder;
pub mod environment;
pub mod files;
pub mod outbound;
