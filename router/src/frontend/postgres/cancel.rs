//! The keys by which one connection cancels the query of another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use parking_lot::Mutex;
use tidegate_model::Host;

use crate::Canceller;

#[derive(Default)]
pub struct CancelKeys(Mutex<HashMap<(i32, i32), Canceller>>);

/// Valid until it is dropped.
pub struct CancelKey<'a> {
    pub process: i32,
    pub secret: i32,
    keys: &'a CancelKeys,
}

impl CancelKeys {
    pub fn register(&self, canceller: Canceller, host: &Host) -> CancelKey<'_> {
        loop {
            let bits = host.entropy.bits();
            let (process, secret) = ((bits >> 33) as i32, bits as i32);
            if let Entry::Vacant(entry) = self.0.lock().entry((process, secret)) {
                entry.insert(canceller);
                return CancelKey { process, secret, keys: self };
            }
        }
    }

    pub fn cancel(&self, process: i32, secret: i32) {
        if let Some(canceller) = self.0.lock().get(&(process, secret)) {
            canceller.cancel();
        }
    }
}

impl Drop for CancelKey<'_> {
    fn drop(&mut self) {
        self.keys.0.lock().remove(&(self.process, self.secret));
    }
}
