//! Caches the record index and the call timeline of the runs that pages are viewing. A cache picks
//! up changes to its run's store (a SQLite database) and to the project's files, whichever process
//! makes them.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use agac_base::digest::{Digest, DigestBuilder};
use agac_engine::api::ProjectApi;
use agac_engine::api::results::StoredResults;
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::config::Project;
use anyhow::Result;
use indexmap::IndexMap;

use crate::call_timeline::CallTimeline;
use crate::current_project::CurrentProject;
use crate::mutex::locked;
use crate::record_index::RecordIndex;

const MAX_CACHED_RUNS: usize = 4;
/// An index that took longer than this to build is rebuilt in the background, and requests use the
/// old index meanwhile.
const MAX_INLINE_BUILD_TIME: Duration = Duration::from_millis(60);
/// The pause between background builds during a run, in multiples of the time of a build, so that
/// the run keeps most of the processor.
const REBUILD_DELAY_FACTOR: u32 = 3;

pub(crate) struct RunCaches {
    project: Arc<CurrentProject>,
    /// The cached runs by the path of their store, from the least to the most recently used.
    caches: Mutex<IndexMap<PathBuf, Arc<RunCache>>>,
}

pub(crate) struct RunCache {
    /// The id of a stepped run, or else the workflow's name.
    name: String,
    project: Arc<CurrentProject>,
    location: StoreLocation,
    cached_index: Mutex<Option<CachedIndex>>,
    is_building: AtomicBool,
    pub(crate) timeline: Mutex<CallTimeline>,
}

struct CachedIndex {
    index: Arc<RecordIndex>,
    /// The run's fingerprint at the time of the build, unless a process was working on the run.
    fingerprint: Option<Digest>,
    build_time: Duration,
    built_at: Instant,
}

/// Says whether a caller accepts an outdated index, or waits for a current one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IndexFreshness {
    MayBeStale,
    MustBeCurrent,
}

pub(crate) struct IndexSnapshot {
    pub(crate) index: Arc<RecordIndex>,
    /// Whether the index is behind the store.
    pub(crate) is_stale: bool,
}

impl RunCaches {
    pub(crate) fn new(project: Arc<CurrentProject>) -> Self {
        Self { project, caches: Mutex::default() }
    }

    pub(crate) fn get_or_create(&self, name: &str, location: &StoreLocation) -> Arc<RunCache> {
        let mut caches = locked(&self.caches);
        // A workflow that is renamed keeps its store.
        let known = caches.shift_remove(location.file()).filter(|cache| cache.name == name);
        let cache = known.unwrap_or_else(|| RunCache::new(name, location, &self.project));
        if caches.len() == MAX_CACHED_RUNS {
            caches.shift_remove_index(0);
        }
        caches.insert(location.file().to_owned(), cache.clone());
        cache
    }

    /// Indexes the workflow that ran last, so that it is ready before anyone asks for it.
    pub(crate) fn index_latest_run(&self, project: &Project) {
        let latest = project
            .workflows()
            .iter()
            .map(|workflow| (&workflow.name, StoreLocation::new(&workflow.io_dir, &workflow.name)))
            .max_by_key(|(_, location)| {
                location.file().metadata().and_then(|file| file.modified()).ok()
            });
        let Some((name, location)) = latest else { return };
        // Errors are ignored: the first request will hit the same error, and show it.
        if let Ok(store) = Store::open_for_reading(&location) {
            let _ =
                self.get_or_create(name, &location).index(&store, IndexFreshness::MustBeCurrent);
        }
    }
}

impl RunCache {
    fn new(name: &str, location: &StoreLocation, project: &Arc<CurrentProject>) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            project: project.clone(),
            location: location.clone(),
            cached_index: Mutex::default(),
            is_building: AtomicBool::new(false),
            timeline: Mutex::default(),
        })
    }

    /// Returns the run's index, and rebuilds it if the store or a project's file has changed.
    pub(crate) fn index(
        self: &Arc<Self>,
        store: &Store,
        freshness: IndexFreshness,
    ) -> Result<IndexSnapshot> {
        let fingerprint = self.fingerprint(store)?;
        let is_busy = fingerprint.is_none();
        let mut cached_index = locked(&self.cached_index);
        if let Some(cached) = &*cached_index {
            if !is_busy && cached.fingerprint == fingerprint {
                return Ok(IndexSnapshot { index: cached.index.clone(), is_stale: false });
            }
            if cached.build_time > MAX_INLINE_BUILD_TIME && freshness == IndexFreshness::MayBeStale
            {
                if !is_busy || cached.built_at.elapsed() > cached.build_time * REBUILD_DELAY_FACTOR
                {
                    self.rebuild_in_background();
                }
                return Ok(IndexSnapshot { index: cached.index.clone(), is_stale: true });
            }
        }
        let built = cached_index.insert(self.build_index()?);
        Ok(IndexSnapshot { index: built.index.clone(), is_stale: false })
    }

    fn rebuild_in_background(self: &Arc<Self>) {
        let was_building = self.is_building.swap(true, Relaxed);
        if was_building {
            return;
        }
        let cache = self.clone();
        std::thread::spawn(move || {
            // An error empties the cache, so the next request builds the index and reports it.
            let built = cache.build_index().ok();
            *locked(&cache.cached_index) = built;
            cache.is_building.store(false, Relaxed);
        });
    }

    /// Returns a digest of all that the index rests on, or `None` while a process works on the run.
    fn fingerprint(&self, store: &Store) -> Result<Option<Digest>> {
        let mut digest = DigestBuilder::new();
        if let Some(activity) = self.location.activity() {
            if activity.review_deadlines.is_empty() {
                return Ok(None);
            }
            digest.add_part(serde_json::to_string(&activity.review_deadlines)?);
        }
        digest.add_part(store.content_fingerprint()?).add_part(self.project.version());
        Ok(Some(digest.finish()))
    }

    fn build_index(&self) -> Result<CachedIndex> {
        let started_at = Instant::now();
        let store = Store::open_for_reading(&self.location)?;
        // This is read first, so that a change during the build leads to another.
        let fingerprint = self.fingerprint(&store)?;
        let has_begun_work = store.last_invocation()?.is_some_and(|last| last.status.is_none());
        let index = if fingerprint.is_none() && has_begun_work {
            // The run has marked what is outdated, so the workflow need not be compiled each time.
            RecordIndex::build(&StoredResults { graph: store.load_setting()?, store }, None)?
        } else {
            let name = self.name.clone();
            self.project.query(move |api: &ProjectApi| {
                let (results, current) = api.compare_results(&name)?;
                RecordIndex::build(&results, current.doubt)
            })?
        };
        Ok(CachedIndex {
            index: Arc::new(index),
            fingerprint,
            build_time: started_at.elapsed(),
            built_at: Instant::now(),
        })
    }
}
