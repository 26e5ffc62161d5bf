//! Our kernels, which the driver compiles from PTX once for each context.

use crate::error::{Error, ErrorKind, Result};
use crate::gpu::vendor::cuda::{Context, Driver, Handle, begin_use};
use crate::sys::lock;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::sync::Mutex;

/// A kernel, loaded in one context.
#[derive(Clone, Copy, Debug)]
pub struct Function {
    pub(in crate::gpu) handle: Handle,
    pub(in crate::gpu) context_id: u64,
}

/// A loaded module, and those of its kernels that have been looked up, by name.
type Module = (Handle, FxHashMap<String, Function>);

pub struct ModuleCache {
    context: Context,
    /// By the address of their PTX text.
    modules: Mutex<FxHashMap<usize, Module>>,
}

impl ModuleCache {
    pub fn new(context: Context) -> Self {
        Self { context, modules: Mutex::default() }
    }

    /// # Locks
    /// Takes the cache's, and holds it while the driver compiles, so that no module is loaded twice.
    pub fn function(&self, ptx: &'static str, name: &str) -> Result<Function> {
        let c_string = |text| CString::new(text).map_err(|_| Error::new(ErrorKind::Internal));
        begin_use()?;
        let mut modules = lock(&self.modules);
        let (module, functions) = match modules.entry(ptx.as_ptr() as usize) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (text, mut module) = (c_string(ptx.trim_end_matches('\0'))?, 0);
                // SAFETY: the text is a C string.
                let load =
                    |cuda: &Driver| unsafe { cuda.cuModuleLoadData(&mut module, text.as_ptr()) };
                self.context.run(load)?;
                entry.insert((module, FxHashMap::default()))
            }
        };
        if let Some(function) = functions.get(name) {
            return Ok(*function);
        }
        let (symbol, mut handle) = (c_string(name)?, 0);
        // SAFETY: the module is loaded in this context, and the name is a C string.
        let find = |cuda: &Driver| unsafe {
            cuda.cuModuleGetFunction(&mut handle, *module, symbol.as_ptr())
        };
        self.context.run(find)?;
        Ok(*functions
            .entry(name.into())
            .or_insert(Function { handle, context_id: self.context.id }))
    }
}
