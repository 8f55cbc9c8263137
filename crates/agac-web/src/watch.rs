//! Follows the runs that pages are looking at, whichever process works on them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use indexmap::IndexMap;

use super::index::RecordIndex;
use super::timeline::CallTimeline;
use super::{WebServer, locked};
use agac_base::digest::Digest;
use agac_store::sqlite::{Store, StoreLocation};

/// Runs whose index is kept in memory.
const MAX_CACHED_RUNS: usize = 4;
/// An index that took longer is rebuilt in the background, while the old one answers.
const MAX_INLINE_BUILD_TIME: Duration = Duration::from_millis(60);
/// The rest after such a build, in multiples of its time, so that the run keeps its processor.
const REBUILD_DELAY_FACTOR: u32 = 3;

/// By the store's file, the one that was used last at the end.
#[derive(Default)]
pub(super) struct RunCaches(Mutex<IndexMap<PathBuf, Arc<RunCache>>>);

pub(super) struct RunCache {
    location: StoreLocation,
    cached_index: Mutex<Option<CachedIndex>>,
    is_building: AtomicBool,
    pub(super) timeline: Mutex<CallTimeline>,
}

struct CachedIndex {
    index: Arc<RecordIndex>,
    /// `None` if a process was working on the run.
    store_stamp: Option<Digest>,
    build_time: Duration,
    built_at: Instant,
}

impl RunCaches {
    pub(super) fn get_or_create(&self, location: &StoreLocation) -> Arc<RunCache> {
        let mut watches = locked(&self.0);
        let watch = watches.shift_remove(location.file()).unwrap_or_else(|| {
            let (built, is_building, timeline) = Default::default();
            Arc::new(RunCache {
                location: location.clone(),
                cached_index: built,
                is_building,
                timeline,
            })
        });
        if watches.len() == MAX_CACHED_RUNS {
            watches.shift_remove_index(0);
        }
        watches.insert(location.file().to_owned(), watch.clone());
        watch
    }
}

impl RunCache {
    /// With whether it is up to date. With `wait`, it always is.
    pub(super) fn index(
        self: &Arc<Self>,
        store: &Store,
        wait: bool,
    ) -> Result<(Arc<RecordIndex>, bool)> {
        let (is_busy, mut built) = (self.location.is_busy(), locked(&self.cached_index));
        match &*built {
            Some(old) if !is_busy && old.store_stamp == Some(store.content_fingerprint()?) => {
                Ok((old.index.clone(), true))
            }
            Some(old) if old.build_time > MAX_INLINE_BUILD_TIME && !wait => {
                if (!is_busy || old.built_at.elapsed() > old.build_time * REBUILD_DELAY_FACTOR)
                    && !self.is_building.swap(true, Relaxed)
                {
                    let watch = self.clone();
                    std::thread::spawn(move || {
                        // After an error, the next request builds it and reports that.
                        let new = watch.build_index().ok();
                        *locked(&watch.cached_index) = new;
                        watch.is_building.store(false, Relaxed);
                    });
                }
                Ok((old.index.clone(), false))
            }
            _ => Ok((built.insert(self.build_index()?).index.clone(), true)),
        }
    }

    fn build_index(&self) -> Result<CachedIndex> {
        let (started, was_busy) = (Instant::now(), self.location.is_busy());
        let store = Store::open_for_reading(&self.location)?;
        let stamp = (!was_busy && !self.location.is_busy())
            .then(|| store.content_fingerprint())
            .transpose()?;
        let index = Arc::new(RecordIndex::build(&store)?);
        Ok(CachedIndex {
            index,
            store_stamp: stamp,
            build_time: started.elapsed(),
            built_at: Instant::now(),
        })
    }
}

impl WebServer {
    /// Indexes the workflow that ran last, before anyone asks for it.
    pub(super) fn index_latest_run(&self) {
        let project = self.open_project();
        let locations =
            project.workflows().iter().map(|home| StoreLocation::new(&home.io_dir, &home.name));
        let latest =
            locations.max_by_key(|it| it.file().metadata().and_then(|it| it.modified()).ok());
        if let Some((location, Ok(store))) =
            latest.as_ref().map(|it| (it, Store::open_for_reading(it)))
        {
            // The first request will meet the same error, and show it.
            let _ = self.run_caches.get_or_create(location).index(&store, true);
        }
    }
}
