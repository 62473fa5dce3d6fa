//! Reads a project's audit log. A damaged line is counted and skipped.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolcell_core::{AuditRecord, Error};
use toolcell_project::{Host, Options};
use toolcell_store::Cursor;
use toolcell_store::history::follow_move;
use toolcell_store::moves::{Move, moves_of};

use super::audit_filter::AuditFilter;

/// How many more matches a search counts once it has found enough.
const MAX_COUNTED: usize = 1000;
/// How many of the newest records are looked through for names.
const MAX_SAMPLED: usize = 10_000;

pub struct AuditReader {
    host: Arc<Host>,
    moves: Vec<Move>,
    cursor: Cursor,
}

pub struct Found {
    /// Newest first.
    pub records: Vec<AuditRecord>,
    /// How many older ones match too, counted up to a limit.
    pub more: usize,
    pub has_counted_all: bool,
    pub damaged: usize,
}

impl AuditReader {
    /// Opens the log, even if the configuration is broken. A directory with no `toolcell.toml` has the
    /// log of the calls that were made there with `--plugin`.
    pub fn open(options: Options) -> Result<Self, Error> {
        Ok(Self::of(&Host::open(Options {
            may_be_new: true,
            ..options
        })?))
    }

    pub fn of(host: &Arc<Host>) -> Self {
        Self {
            host: host.clone(),
            moves: moves_of(&host.audit),
            cursor: Cursor::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.host.location.root
    }

    /// The real path that a person means by `typed`: from the current directory if that is in the project, and
    /// otherwise from the project's. Nothing need be there.
    pub fn real_path(&self, typed: &Path) -> PathBuf {
        let here = std::env::current_dir()
            .ok()
            .filter(|here| here.starts_with(self.root()));
        let base = here.as_deref().unwrap_or(self.root());
        self.host
            .location
            .resolve(&base.join(typed).to_string_lossy())
            .real
    }

    /// Passes `each` the matching records that were not yet read, oldest first, and returns how many lines
    /// were damaged.
    pub fn read(
        &mut self,
        filter: &AuditFilter,
        mut each: impl FnMut(AuditRecord),
    ) -> Result<usize, Error> {
        self.visit(filter, false, |record| {
            each(record);
            ControlFlow::Continue(())
        })
    }

    /// The newest `count` of those records.
    pub fn newest(&mut self, filter: &AuditFilter, count: usize) -> Result<Found, Error> {
        let (mut records, mut more) = (Vec::new(), 0);
        let damaged = self.visit(filter, true, |record| {
            if records.len() < count {
                records.push(record);
            } else {
                more += 1;
            }
            if more < MAX_COUNTED {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        Ok(Found {
            records,
            more,
            has_counted_all: more < MAX_COUNTED,
            damaged,
        })
    }

    /// The newest matching record.
    pub fn latest(&mut self, filter: &AuditFilter) -> Result<Option<AuditRecord>, Error> {
        let mut found = None;
        self.visit(filter, true, |record| {
            found = Some(record);
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// The clients that the configuration or the newest records name.
    pub fn clients(&self) -> BTreeSet<String> {
        let configured = self
            .host
            .location
            .config()
            .map(|config| config.server.clients.clone());
        let configured = configured
            .unwrap_or_default()
            .into_iter()
            .map(|client| client.name);
        let recent = Self::of(&self.host).newest(&AuditFilter::default(), MAX_SAMPLED);
        let recent = recent.map(|found| found.records).unwrap_or_default();
        configured
            .chain(recent.into_iter().filter_map(|it| it.client))
            .collect()
    }

    fn visit(
        &mut self,
        filter: &AuditFilter,
        is_backwards: bool,
        mut each: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<usize, Error> {
        let (root, moves) = (&self.host.location.root, &self.moves);
        let mut timeless = 0;
        let mut offer = |mut record: AuditRecord| {
            let Ok(time) = humantime::parse_rfc3339(&record.time) else {
                timeless += 1;
                return ControlFlow::Continue(());
            };
            if let Some(next) = moves.iter().find(|it| record.time <= it.time) {
                record
                    .paths_mut()
                    .for_each(|path| follow_move(path, &next.from, root));
                (record.denials.iter_mut())
                    .for_each(|it| follow_move(&mut it.resource, &next.from, root));
            }
            if filter.matches(&record, time) {
                each(record)
            } else {
                ControlFlow::Continue(())
            }
        };
        let former_roots = Vec::from_iter(moves.iter().map(|it| &*it.from));
        let (log, sieve) = (&self.host.audit, filter.sieve(root, &former_roots));
        match is_backwards {
            true => log.search(&mut self.cursor, &sieve, offer)?,
            false => log.read(&mut self.cursor, &sieve, |record| _ = offer(record))?,
        }
        Ok(timeless + std::mem::take(&mut self.cursor.damaged))
    }
}
