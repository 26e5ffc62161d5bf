//! Forgetting a stack as its libnetcdf is unloaded.

use super::{MAX_STACKS, Stack};
use crate::sys::{loader, loading};
use once_cell::race::OnceBox;

/// Lets go of a stack that can still be called. False if it is to be kept, because the process is
/// exiting, which finalizes every object but unloads none.
type Listener = fn(&'static Stack) -> bool;

static LISTENER: OnceBox<Listener> = OnceBox::new();

/// The first `listener` hears of every unloading from now on.
pub fn listen(listener: Listener) {
    LISTENER.get_or_init(|| Box::new(listener));
}

/// Sees to it that the stack is never used once its libnetcdf has gone.
pub(super) fn watch(stack: &Stack) {
    loading::listen(on_finalize);
    if !loading::watch(&stack.library.imports()) {
        stack.library.pin();
    }
}

fn on_finalize(object: usize, exit_handlers: &dyn Fn()) {
    let is_going = |stack: &&'static Stack| loader::in_one_object(object, stack.netcdf.address());
    let is_released =
        |stack: &&'static Stack| LISTENER.get().is_none_or(|listener| listener(stack));
    let released = (0..MAX_STACKS).filter_map(Stack::at).find(is_going).filter(is_released);
    // They may call our exports.
    exit_handlers();
    released.inspect(|stack| stack.forget());
}
