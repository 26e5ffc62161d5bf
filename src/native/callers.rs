//! What we have found out about return addresses.

use crate::sys::{loading, lock};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

/// A map that forgets all when an object is loaded. An address may then be another
/// object's, and a name may have another definition.
pub struct ByCaller<K, V>(Mutex<(u64, BTreeMap<K, V>)>);

impl<K: Ord, V: Copy> ByCaller<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new((0, BTreeMap::new())))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.current().1.get(key).copied()
    }

    pub fn insert(&self, key: K, value: V) {
        self.current().1.insert(key, value);
    }

    fn current(&self) -> MutexGuard<'_, (u64, BTreeMap<K, V>)> {
        let loads = loading::loads();
        let mut known = lock(&self.0);
        if known.0 != loads {
            *known = (loads, BTreeMap::new());
        }
        known
    }
}
