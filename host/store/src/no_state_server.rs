//! Takes the place of `state_server.rs` in a build without Redis, where there can be no such server.

use std::path::PathBuf;
use std::time::Duration;

use toolcell_core::{Error, TicketStore, ToolError};
use url::Url;

use crate::{StateKey, Stored, Update};

pub enum StateServer {}

impl StateServer {
    pub fn new(_: &Url, _: Option<[PathBuf; 2]>) -> Result<Self, Error> {
        Err(Error::new(
            "this toolcell was built without its `redis` feature",
        ))
    }

    pub fn get(&self, _: &StateKey, _: Option<&str>) -> Result<Stored, Error> {
        match *self {}
    }

    pub fn compare_and_set(&self, _: &[Update]) -> Result<bool, ToolError> {
        match *self {}
    }

    pub fn result(&self, _: &StateKey, _: &str) -> Result<Option<Vec<u8>>, Error> {
        match *self {}
    }

    pub fn claim_result(&self, _: &StateKey, _: &str) -> Result<bool, Error> {
        match *self {}
    }

    pub fn settle_result(&self, _: &StateKey, _: &str, _: Option<&[u8]>) -> Result<(), Error> {
        match *self {}
    }

    pub fn move_state(&self, _: &StateKey, _: &StateKey) -> Result<bool, Error> {
        match *self {}
    }

    pub fn spend(&self, _: &str, _: u32, _: Duration) -> Result<bool, Error> {
        match *self {}
    }

    pub fn has_any(&self, _: &str, _: &str) -> Result<bool, Error> {
        match *self {}
    }

    pub fn delete_all(&self, _: &str, _: &str) -> Result<(), Error> {
        match *self {}
    }
}

impl TicketStore for StateServer {
    fn put(&self, _: &str, _: &[u8], _: Duration) -> Result<(), Error> {
        match *self {}
    }

    fn take(&self, _: &str) -> Result<Option<Vec<u8>>, Error> {
        match *self {}
    }
}
