//! Lets tasks that share a call take turns, so that only the first pays and the others find its
//! answer in the store.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use agac_store::record::CallId;
use tokio::sync::Mutex;

/// A lock for each shared call that is being made.
#[derive(Default)]
pub(crate) struct CallLocks(RefCell<HashMap<CallId, Rc<Mutex<()>>>>);

impl CallLocks {
    /// Runs `work` while no other task works on the call `id`.
    pub(super) async fn with_lock<T>(&self, id: CallId, work: impl Future<Output = T>) -> T {
        let lock = self.0.borrow_mut().entry(id).or_default().clone();
        let guard = lock.lock().await;
        let result = work.await;
        drop(guard);
        // One reference is the map's and one is `lock`. Any other belongs to a waiting task.
        let has_waiters = Rc::strong_count(&lock) > 2;
        if !has_waiters {
            self.0.borrow_mut().remove(&id);
        }
        result
    }
}
