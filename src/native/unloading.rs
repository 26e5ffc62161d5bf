//! Forgetting a stack as its libnetcdf is unloaded.

use super::stack::{WITNESS, path_of};
use super::{Library, MAX_STACKS, Stack};
use crate::sys::{loader, loading};
use once_cell::race::OnceBox;

/// Lets go of a stack that can still be called. False if it is to be kept, because the process is
/// exiting, which finalizes every object.
type Listener = fn(&'static Stack) -> bool;

static LISTENER: OnceBox<Listener> = OnceBox::new();

/// The first `listener` hears of every unloading from now on.
pub fn listen(listener: Listener) {
    LISTENER.get_or_init(|| Box::new(listener));
}

/// Sees to it that a new stack is never used once its libnetcdf has gone. It is watched even if it is
/// kept, because keeping has no effect on a library that is being unloaded already.
pub(super) fn watch(stack: &Stack) {
    loading::listen(on_finalize);
    let is_watched = loading::watch(&stack.library.imports());
    // The loader no longer knows who else relies on it, since their calls are bound to us.
    let is_global = Library::global().symbol(WITNESS) == stack.library.symbol(WITNESS);
    // The exit handlers of a library that has libnetcdf linked into it may still use its files.
    let is_part_of_another = !loader::is_named(&path_of(&stack.library), "libnetcdf");
    // Unloading holds the loader's lock and needs ours. A thread in another stack does the reverse.
    if all().count() > 1 {
        keep_all();
    } else if !is_watched || is_global || is_part_of_another {
        stack.library.pin();
    }
}

/// No libnetcdf that is in use now will be unloaded.
pub fn keep_all() {
    all().for_each(|stack| stack.library.pin());
}

fn all() -> impl Iterator<Item = &'static Stack> {
    (0..MAX_STACKS).filter_map(Stack::at)
}

fn on_finalize(object: usize, exit_handlers: &dyn Fn()) {
    let is_going = |stack: &&'static Stack| loader::in_one_object(object, stack.netcdf.address());
    let is_released =
        |stack: &&'static Stack| LISTENER.get().is_none_or(|listener| listener(stack));
    let released = all().find(is_going).filter(is_released);
    // They may call our exports.
    exit_handlers();
    released.inspect(|stack| stack.forget());
}
