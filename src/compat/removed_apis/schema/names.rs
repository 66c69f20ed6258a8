//! Finds a message's field by its JSON name. Hiding fields does this for every member of a reply.

use super::{Field, Message};

/// A field, and the message that declares it, which is another if that is inline.
pub type Declared = (&'static Field, &'static Message);

type Entry = (&'static [u8], Declared);

/// A hash table with open addressing. Its keys are the schema's own, so a peer can't make them collide.
pub struct Names(Box<[Option<Entry>]>);

impl Names {
    pub fn of(message: &'static Message) -> Self {
        let mut fields = Vec::new();
        collect(message, &mut fields);
        let mut slots = vec![None; (4 * fields.len()).next_power_of_two()];
        for field @ (name, _) in fields {
            let mut index = hash(name) % slots.len();
            while slots[index].is_some() {
                index = (index + 1) % slots.len();
            }
            slots[index] = Some(field);
        }
        Self(slots.into())
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<Declared> {
        let mut index = hash(name);
        loop {
            let (own, declared) = self.0[index & (self.0.len() - 1)]?;
            if own == name {
                return Some(declared);
            }
            index += 1;
        }
    }
}

fn collect(message: &'static Message, fields: &mut Vec<Entry>) {
    for field in message.fields.iter().chain(&message.json_only) {
        match field.name {
            Some(name) => fields.push((name.as_bytes(), (field, message))),
            None => field.of.message().into_iter().for_each(|inline| collect(inline, fields)),
        }
    }
}

/// A name's length and ends tell it from most of its siblings.
#[inline]
fn hash(name: &[u8]) -> usize {
    let [first, last] = [name.first(), name.last()].map(|byte| usize::from(*byte.unwrap_or(&0)));
    name.len() * 31 + first * 7 + last
}
