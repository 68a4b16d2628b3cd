//! A table whose entries have ids that are never confused, threaded on first-in, first-out queues.
//!
//! Every operation takes constant time. Queues live in the entries' own links, so moving an entry
//! to another queue needs no spare capacity and cannot fail.

use crate::table::{Fixed, Table, Tables};

/// No slot, or no queue. An `Option` would double the links, and firmware has little RAM to spare.
const NONE: u32 = u32::MAX;

/// Names an entry. Once the entry is removed, the id names nothing, even if its slot is reused,
/// until the generation comes round after 2^32 reuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Id {
    index: u32,
    generation: u32,
}

impl Id {
    /// An id that names nothing.
    pub(crate) const NONE: Self = Self { index: NONE, generation: 0 };

    pub(crate) const fn to_bits(self) -> u64 {
        (self.generation as u64) << 32 | self.index as u64
    }

    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self { index: bits as u32, generation: (bits >> 32) as u32 }
    }

    /// A small number that no other live entry has.
    pub(crate) fn index(self) -> u32 {
        self.index
    }
}

pub(crate) struct PoolSlot<T> {
    value: Option<T>,
    generation: u32,
    /// `NONE` if the entry is on no queue.
    queue: u32,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Ends {
    first: u32,
    last: u32,
}

const EMPTY: Ends = Ends { first: NONE, last: NONE };

/// An entry is on at most one queue at a time. Queues `0..QUEUES` always exist, and those after
/// them once [`Pool::add_queues`] has made them.
pub(crate) struct Pool<T, S: Tables, const QUEUES: usize> {
    slots: S::Of<PoolSlot<T>>,
    queues: [Ends; QUEUES],
    more_queues: S::Of<Ends>,
    free: u32,
    len: usize,
}

impl<T, const N: usize, const QUEUES: usize> Pool<T, Fixed<N>, QUEUES> {
    pub(crate) const fn new() -> Self {
        Self::over(heapless::Vec::new(), heapless::Vec::new())
    }
}

impl<T, S: Tables, const QUEUES: usize> Pool<T, S, QUEUES> {
    #[inline(always)]
    pub(crate) fn sized_for(len: usize, more_queues: usize) -> Self {
        Self::over(Table::sized_for(len), Table::sized_for(more_queues))
    }

    /// What [`Pool::sized_for`] allocates.
    pub(crate) fn heap_bytes(len: usize, more_queues: usize) -> usize {
        S::heap_bytes::<PoolSlot<T>>(len) + S::heap_bytes::<Ends>(more_queues)
    }

    #[inline(always)]
    const fn over(slots: S::Of<PoolSlot<T>>, more_queues: S::Of<Ends>) -> Self {
        Self { slots, queues: [EMPTY; QUEUES], more_queues, free: NONE, len: 0 }
    }

    /// Makes sure that there are `count` queues after the fixed ones, if the table has room.
    pub(crate) fn add_queues(&mut self, count: usize) -> bool {
        self.more_queues.extend_to(count, || EMPTY)
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    pub(crate) fn room(&self) -> usize {
        self.capacity() - self.len
    }

    /// Adds an entry that is on no queue, or hands it back if the pool is full.
    pub(crate) fn insert(&mut self, value: T) -> Result<Id, T> {
        if self.free == NONE {
            let slot =
                PoolSlot { value: None, generation: 0, queue: NONE, previous: NONE, next: NONE };
            if self.slots.try_push(slot).is_err() {
                return Err(value);
            }
            self.free = self.slots.len() as u32 - 1;
        }
        let index = self.free;
        let slot = &mut self.slots[index as usize];
        self.free = slot.next;
        self.len += 1;
        slot.value = Some(value);
        Ok(Id { index, generation: slot.generation })
    }

    pub(crate) fn remove(&mut self, id: Id) -> Option<T> {
        self.get(id)?;
        self.dequeue(id);
        let slot = &mut self.slots[id.index as usize];
        slot.generation = slot.generation.wrapping_add(1);
        slot.next = core::mem::replace(&mut self.free, id.index);
        self.len -= 1;
        slot.value.take()
    }

    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        self.slot(id)?.value.as_ref()
    }

    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.slot(id)?;
        self.slots[id.index as usize].value.as_mut()
    }

    /// Moves an entry to the back of `queue`, from whichever queue it was on.
    pub(crate) fn enqueue(&mut self, queue: u32, id: Id) {
        if self.get(id).is_none() {
            return;
        }
        self.dequeue(id);
        let previous = core::mem::replace(&mut self.ends(queue).last, id.index);
        match self.slots.get_mut(previous as usize) {
            Some(slot) => slot.next = id.index,
            None => self.ends(queue).first = id.index,
        }
        let slot = &mut self.slots[id.index as usize];
        (slot.queue, slot.previous, slot.next) = (queue, previous, NONE);
    }

    /// Takes an entry off its queue. It stays in the pool.
    pub(crate) fn dequeue(&mut self, id: Id) {
        let Some(&PoolSlot { queue, previous, next, .. }) = self.queued(id) else { return };
        self.slots[id.index as usize].queue = NONE;
        match self.slots.get_mut(previous as usize) {
            Some(slot) => slot.next = next,
            None => self.ends(queue).first = next,
        }
        match self.slots.get_mut(next as usize) {
            Some(slot) => slot.previous = previous,
            None => self.ends(queue).last = previous,
        }
    }

    #[cfg_attr(target_os = "none", inline(never))]
    pub(crate) fn front(&self, queue: u32) -> Option<Id> {
        let ends = match (queue as usize).checked_sub(QUEUES) {
            Some(more) => self.more_queues.get(more)?,
            None => &self.queues[queue as usize],
        };
        self.id_at(ends.first)
    }

    pub(crate) fn pop_front(&mut self, queue: u32) -> Option<Id> {
        self.front(queue).inspect(|&id| self.dequeue(id))
    }

    /// The entry behind `id` on its queue.
    pub(crate) fn behind(&self, id: Id) -> Option<Id> {
        self.id_at(self.queued(id)?.next)
    }

    /// The entry ahead of `id` on its queue.
    pub(crate) fn ahead(&self, id: Id) -> Option<Id> {
        self.id_at(self.queued(id)?.previous)
    }

    pub(crate) fn iter(&self, queue: u32) -> impl Iterator<Item = (Id, &T)> {
        core::iter::successors(self.front(queue), |&id| self.behind(id))
            .filter_map(|id| Some((id, self.get(id)?)))
    }

    /// Every entry, on a queue or not.
    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    /// The entry in slot `index`, for visiting all entries while changing them.
    pub(crate) fn nth(&self, index: usize) -> Option<Id> {
        self.id_at(index as u32).filter(|&id| self.get(id).is_some())
    }

    /// One more than the last index for which [`Pool::nth`] can find an entry.
    pub(crate) fn extent(&self) -> usize {
        self.slots.len()
    }

    fn ends(&mut self, queue: u32) -> &mut Ends {
        match (queue as usize).checked_sub(QUEUES) {
            Some(more) => &mut self.more_queues[more],
            None => &mut self.queues[queue as usize],
        }
    }

    fn queued(&self, id: Id) -> Option<&PoolSlot<T>> {
        self.slot(id).filter(|slot| slot.queue != NONE)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn slot(&self, id: Id) -> Option<&PoolSlot<T>> {
        self.slots.get(id.index as usize).filter(|slot| slot.generation == id.generation)
    }

    #[cfg_attr(target_os = "none", inline(never))]
    fn id_at(&self, index: u32) -> Option<Id> {
        self.slots.get(index as usize).map(|slot| Id { index, generation: slot.generation })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Stream};
    use std::vec::Vec;

    #[test]
    fn agrees_with_plain_vectors_under_random_operations() {
        let key = Key::new(1, Stream::Launch);
        let mut pool = Pool::<u64, Fixed<5>, 1>::new();
        assert!(pool.add_queues(1) && !pool.add_queues(6));
        let (mut issued, mut live) = (Vec::new(), Vec::new());
        let mut queues = [Vec::new(), Vec::new()];
        for step in 0..5_000 {
            let roll = key.bits(step) as usize;
            let recent = issued.iter().rev().nth(roll / 8 % 8).copied();
            match (roll % 4, recent) {
                (0, _) | (_, None) => match pool.insert(step) {
                    Ok(id) => {
                        assert!(!issued.contains(&id));
                        issued.push(id);
                        live.push((id, step));
                    }
                    Err(back) => assert_eq!((back, live.len()), (step, 5)),
                },
                (action, Some(id)) => {
                    let position = live.iter().position(|&(other, _)| other == id);
                    queues.iter_mut().for_each(|queue| queue.retain(|&other| other != id));
                    if action == 1 {
                        assert_eq!(pool.remove(id), position.map(|at| live.remove(at).1));
                    } else {
                        pool.enqueue(action as u32 - 2, id);
                        queues[action - 2].extend(position.map(|_| id));
                    }
                }
            }
            for (queue, expected) in (0..).zip(&queues) {
                assert!(pool.iter(queue).map(|(id, _)| id).eq(expected.iter().copied()));
            }
            assert_eq!(pool.len(), live.len());
        }
    }
}
