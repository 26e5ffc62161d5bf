//! Batches that are to be compressed on a GPU wait here, from all variables and files.
//!
//! A put first waits for all the work in its CUDA context, ours included. So nothing is compressed while
//! the puts follow each other. Once they pause, a thread of ours compresses all that has gathered, in
//! short launches on part of the GPU. Whoever needs a batch sooner does that work itself. The bytes are
//! the same either way.

use crate::error::Result;
use crate::gpu::{DeviceBuffer, Gpu, Promise, in_loads};
use crate::model::Plan;
use crate::note::Note;
use crate::pipeline::encode::{
    CufileByteCount, Encoded, Encoding, device_scratch, encode_on_device, launch_len,
};
use crate::sys::workers::{self, Pledge, Task};
use crate::sys::{guard, lock};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The puts of one frame follow each other within this time.
const PAUSE: Duration = Duration::from_millis(10);

/// How the work that has been begun goes on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// Only while the program's calls pause.
    InPauses,
    /// A thread of ours waits for it, while the program computes.
    Steady,
    /// The program waits for it, so it may have the whole GPU.
    AllOut,
}

struct Gathered {
    plan: Arc<Plan>,
    gpu: Gpu,
    chunks: Vec<DeviceBuffer>,
    counted: CufileByteCount,
    _scratch: Promise,
    result: Pledge<Encoding>,
}

struct State {
    waiting: Vec<Gathered>,
    /// The program's calls on device memory that are under way, and when the last one ended.
    calls: usize,
    last_call: Option<Instant>,
    /// How many threads are compressing.
    encoders: usize,
    urgency: Urgency,
    thread_body: Option<fn()>,
    has_thread: bool,
}

static STATE: Mutex<State> = Mutex::new(State {
    waiting: Vec::new(),
    calls: 0,
    last_call: None,
    encoders: 0,
    urgency: Urgency::InPauses,
    thread_body: None,
    has_thread: false,
});
static HAS_BECOME_URGENT: Condvar = Condvar::new();

/// Held over a call on device memory.
pub struct DeviceCall(());

impl DeviceCall {
    pub fn begin() -> Self {
        lock(&STATE).calls += 1;
        Self(())
    }
}

impl Drop for DeviceCall {
    fn drop(&mut self) {
        let mut state = lock(&STATE);
        (state.calls, state.last_call) = (state.calls - 1, Some(Instant::now()));
    }
}

/// `body` must call [`encode_in_next_pause`] until that gives false.
pub fn allow_gpu_thread(body: fn()) {
    lock(&STATE).thread_body = workers::may_have_sleeper().then_some(body);
}

/// Adds chunks of one GPU, for whose encoding the `scratch` is set aside.
pub fn add(
    plan: Arc<Plan>,
    chunks: Vec<DeviceBuffer>,
    counted: CufileByteCount,
    scratch: Promise,
) -> Task<Encoding> {
    let ((task, result), gpu) = (Task::pledged(), chunks[0].span().gpu().clone());
    let mut state = lock(&STATE);
    state.waiting.push(Gathered { plan, gpu, chunks, counted, _scratch: scratch, result });
    state.has_thread =
        state.has_thread || state.thread_body.is_some_and(workers::start_beside_program);
    task
}

/// False if nothing is left to encode. The thread must then end.
pub fn encode_in_next_pause() -> bool {
    let mut state = wait_for_pause(|state| state.waiting.is_empty());
    state.has_thread = !state.waiting.is_empty();
    let has_work = state.has_thread;
    encode_waiting(state);
    has_work
}

/// Call before waiting for a batch that has been added.
pub fn hurry() {
    let mut state = lock(&STATE);
    let needed = if workers::is_own_thread() { Urgency::Steady } else { Urgency::AllOut };
    state.urgency = state.urgency.max(needed);
    HAS_BECOME_URGENT.notify_all();
    encode_waiting(state);
}

fn wait_for_pause(unless: impl Fn(&State) -> bool) -> MutexGuard<'static, State> {
    let mut state = lock(&STATE);
    loop {
        let left = match state.calls {
            0 => state.last_call.map_or(Duration::ZERO, |at| PAUSE.saturating_sub(at.elapsed())),
            _ => PAUSE,
        };
        if left.is_zero() || unless(&state) {
            return state;
        }
        let woken = HAS_BECOME_URGENT.wait_timeout(state, left);
        state = woken.unwrap_or_else(PoisonError::into_inner).0;
    }
}

fn encode_waiting(mut state: MutexGuard<State>) {
    let mut rest = std::mem::take(&mut state.waiting);
    state.encoders += 1;
    drop(state);
    // After a panic, each pledge that is left fails its batch.
    guard::contain(move || {
        while let Some(first) = rest.first() {
            let (plan, gpu) = (first.plan.clone(), first.gpu.clone());
            let is_alike = |it: &mut Gathered| {
                (&it.gpu, &it.plan.filters, it.plan.chunk_bytes())
                    == (&gpu, &plan.filters, plan.chunk_bytes())
            };
            let most = launch_len(&gpu, plan.chunk_bytes() + device_scratch(&plan));
            for load in in_loads(rest.extract_if(.., is_alike), most, |it| it.chunks.len()) {
                encode_together(&plan, &gpu, load);
            }
        }
    });
    let mut state = lock(&STATE);
    state.encoders -= 1;
    if state.encoders == 0 {
        state.urgency = Urgency::InPauses;
    }
}

/// For batches whose chunks have the filters and the length of `plan`.
fn encode_together(plan: &Plan, gpu: &Gpu, mut batches: Vec<Gathered>) {
    let lengths: Vec<usize> = batches.iter().map(|it| it.chunks.len()).collect();
    let chunks = batches.iter_mut().flat_map(|it| std::mem::take(&mut it.chunks)).collect();
    let mut on_staged = |why: Note| {
        batches.iter_mut().for_each(|it| it.counted.demote(why.clone()));
    };
    let encoded = encode_on_device(plan, chunks, &|| blocks_of_next_launch(gpu), &mut on_staged);
    let mut encoded = encoded.map(Vec::into_iter);
    for (Gathered { counted, result, _scratch, .. }, len) in batches.into_iter().zip(lengths) {
        drop(_scratch);
        let own: Result<Vec<Encoded>> = match &mut encoded {
            Ok(all) => Ok(all.take(len).collect()),
            Err(error) => Err(error.clone()),
        };
        result.keep(own.map(|chunks| (chunks, counted)));
    }
}

/// A block runs on one multiprocessor, so at least half of those are left to the program.
fn blocks_of_next_launch(gpu: &Gpu) -> usize {
    let urgency = wait_for_pause(|state| state.urgency > Urgency::InPauses).urgency;
    if urgency == Urgency::AllOut { usize::MAX } else { gpu.multiprocessors() / 2 }
}
