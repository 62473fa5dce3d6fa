//! Parses `[network]`: the proxy and the certificate authorities for guests' requests.

use toolcell_core::Error;
use toolcell_policy::{NetworkConfig, Proxy};

use crate::reader::Field;
use crate::values;

pub(crate) fn read(field: &Field<'_>) -> Result<NetworkConfig, Error> {
    let table = field.table(&["proxy", "ca-file"])?;
    Ok(NetworkConfig {
        proxy: table.get("proxy", |field| field.parsed(Proxy::parse))?,
        ca_file: table.get("ca-file", |field| field.parsed(values::path))?,
    })
}
