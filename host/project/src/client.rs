//! The client for remote servers or, in a build without the `remote` feature, a stand-in of which no value exists.

#[cfg(feature = "remote")]
pub use real::*;
#[cfg(not(feature = "remote"))]
pub use stand_in::*;

#[cfg(feature = "remote")]
mod real {
    use toolcell_core::Error;
    use toolcell_policy::RemoteServer;
    pub use toolcell_remote::Server;
    use toolcell_store::LoginFile;

    pub fn open(
        server: RemoteServer,
        file: LoginFile,
        login_command: String,
    ) -> Result<Server, Error> {
        Ok(Server::new(toolcell_remote::Login::new(
            server,
            file,
            login_command,
        )))
    }
}

#[cfg(not(feature = "remote"))]
mod stand_in {
    use std::sync::Arc;

    use toolcell_broker::{Broker, Runner};
    use toolcell_core::{Error, ToolError};
    use toolcell_policy::RemoteServer;
    use toolcell_schema::contract::{Described, Listed};
    use toolcell_store::LoginFile;

    pub enum Server {}

    pub fn open(_: RemoteServer, _: LoginFile, _: String) -> Result<Server, Error> {
        Err(Error::new(
            "this toolcell was built without remote servers; build it with the `remote` feature",
        ))
    }

    impl Server {
        pub fn runner(&self, _: Described) -> Arc<dyn Runner> {
            match *self {}
        }

        pub async fn list(&self, _: &Arc<Broker>) -> Result<Listed, ToolError> {
            match *self {}
        }
    }
}
