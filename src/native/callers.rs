//! What we have found out about return addresses.

use crate::sys::loader::{self, Changes};
use crate::sys::lock;
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

/// A map that forgets all when an object is loaded or unloaded. An address may then be another
/// object's, and a name may have another definition.
pub struct ByCaller<K, V>(Mutex<(Option<Changes>, BTreeMap<K, V>)>);

impl<K: Ord, V: Copy> ByCaller<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new((None, BTreeMap::new())))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.current().1.get(key).copied()
    }

    pub fn insert(&self, key: K, value: V) {
        self.current().1.insert(key, value);
    }

    fn current(&self) -> MutexGuard<'_, (Option<Changes>, BTreeMap<K, V>)> {
        let changes = Some(loader::changes());
        let mut known = lock(&self.0);
        if known.0 != changes {
            *known = (changes, BTreeMap::new());
        }
        known
    }
}
