//! From a plugin's `source` to its stored, described component.

use std::sync::Arc;

use toolcell_core::Error;
use toolcell_core::config::PluginConfig;
use toolcell_runtime::{Plugin, Progress};
use toolcell_schema::wit::check_header;
use toolcell_store::Digest;

use crate::LoadEvent;
use crate::host::Host;

impl Host {
    pub fn store_source(&self, source: &str) -> Result<Digest, Error> {
        let check = |bytes: &[u8]| check_header(bytes).map_err(|error| error.context(source));
        if let Some(bytes) = self.builder.bytes.get(source) {
            return self.store.add_bytes(bytes, check);
        }
        if source.contains("://") {
            return Err(Error::new(format!(
                "{source} is not a local file; download the component and give its path"
            )));
        }
        self.store.add_file(&self.project.absolute(source), check)
    }

    pub async fn load_plugin(&self, name: &str, digest: Digest) -> Result<Arc<Plugin>, Error> {
        let (report, name) = (self.builder.on_load.clone(), name.to_owned());
        let progress: Progress = Arc::new(move |started| {
            if let Some(report) = &report {
                let plugin = name.clone();
                report(if started {
                    LoadEvent::Compiling { plugin }
                } else {
                    LoadEvent::Compiled { plugin }
                });
            }
        });
        self.runtime.load(digest, progress).await
    }

    /// What an approval is given to: these exact bytes or, with `pin = false`, whatever is at the source.
    pub fn approval_subject(&self, config: &PluginConfig, digest: Digest) -> String {
        if config.unpinned {
            format!("file:{}", self.project.resolve(&config.source).real.display())
        } else {
            digest.to_string()
        }
    }
}
