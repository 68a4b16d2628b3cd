//! A table whose entries have ids that are never confused, threaded on first-in, first-out queues.
//!
//! Every operation takes constant time. Queues live in the entries' own links, so moving an entry
//! to another queue needs no spare capacity and cannot fail.

use crate::table::{Fixed, Table, Tables};

const NONE: u32 = u32::MAX;

/// Names an entry. Once the entry is removed, the id names nothing, even if its slot is reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    index: u32,
    generation: u32,
}

impl Id {
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }
}

pub(crate) struct Slot<T> {
    value: Option<T>,
    generation: u32,
    queue: Option<u8>,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
struct Ends {
    first: u32,
    last: u32,
}

/// An entry is on at most one of the `QUEUES` queues at a time.
pub(crate) struct Pool<T, S: Tables, const QUEUES: usize> {
    slots: S::Of<Slot<T>>,
    queues: [Ends; QUEUES],
    free: u32,
    len: usize,
}

impl<T, const N: usize, const QUEUES: usize> Pool<T, Fixed<N>, QUEUES> {
    pub(crate) const fn new() -> Self {
        Self::over(heapless::Vec::new())
    }
}

impl<T, S: Tables, const QUEUES: usize> Pool<T, S, QUEUES> {
    pub(crate) const ENTRY_BYTES: usize = size_of::<Slot<T>>();

    pub(crate) fn sized_for(len: usize) -> Self {
        Self::over(Table::sized_for(len))
    }

    const fn over(slots: S::Of<Slot<T>>) -> Self {
        Self { slots, queues: [Ends { first: NONE, last: NONE }; QUEUES], free: NONE, len: 0 }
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
            let slot = Slot { value: None, generation: 0, queue: None, previous: NONE, next: NONE };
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
    pub(crate) fn enqueue(&mut self, queue: u8, id: Id) {
        if self.get(id).is_none() {
            return;
        }
        self.dequeue(id);
        let ends = &mut self.queues[usize::from(queue)];
        let previous = core::mem::replace(&mut ends.last, id.index);
        match self.slots.get_mut(previous as usize) {
            Some(slot) => slot.next = id.index,
            None => ends.first = id.index,
        }
        let slot = &mut self.slots[id.index as usize];
        (slot.queue, slot.previous, slot.next) = (Some(queue), previous, NONE);
    }

    /// Takes an entry off its queue. It stays in the pool.
    pub(crate) fn dequeue(&mut self, id: Id) {
        let Some(&Slot { queue: Some(queue), previous, next, .. }) = self.slot(id) else { return };
        self.slots[id.index as usize].queue = None;
        let ends = &mut self.queues[usize::from(queue)];
        match self.slots.get_mut(previous as usize) {
            Some(slot) => slot.next = next,
            None => ends.first = next,
        }
        match self.slots.get_mut(next as usize) {
            Some(slot) => slot.previous = previous,
            None => ends.last = previous,
        }
    }

    pub(crate) fn front(&self, queue: u8) -> Option<Id> {
        self.id_at(self.queues[usize::from(queue)].first)
    }

    pub(crate) fn pop_front(&mut self, queue: u8) -> Option<Id> {
        self.front(queue).inspect(|&id| self.dequeue(id))
    }

    /// The entry behind `id` on its queue.
    pub(crate) fn behind(&self, id: Id) -> Option<Id> {
        self.id_at(self.slot(id).filter(|slot| slot.queue.is_some())?.next)
    }

    pub(crate) fn iter(&self, queue: u8) -> impl Iterator<Item = (Id, &T)> {
        core::iter::successors(self.front(queue), |&id| self.behind(id))
            .filter_map(|id| Some((id, self.get(id)?)))
    }

    fn slot(&self, id: Id) -> Option<&Slot<T>> {
        self.slots.get(id.index as usize).filter(|slot| slot.generation == id.generation)
    }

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
        let mut pool = Pool::<u64, Fixed<5>, 2>::new();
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
                        pool.enqueue(action as u8 - 2, id);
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
