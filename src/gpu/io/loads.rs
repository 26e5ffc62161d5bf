//! Dividing a transfer into loads. A *load* is a group of items that are moved together, because
//! they fit in one buffer or in one share of the arena.

/// Groups items in order. A load costs at most `most`, unless it is a single item.
pub fn in_loads<T>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    cost_of: impl Fn(&T) -> usize,
) -> Vec<Vec<T>> {
    let (mut loads, mut room) = (Vec::<Vec<T>>::new(), 0);
    for item in items {
        let cost = cost_of(&item);
        match loads.last_mut() {
            Some(load) if cost <= room => load.push(item),
            _ => {
                loads.push(vec![item]);
                room = most;
            }
        }
        room = room.saturating_sub(cost);
    }
    loads
}
