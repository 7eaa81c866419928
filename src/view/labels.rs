//! An object's labels, packed for selectors.

use std::collections::BTreeMap;

/// No selector can spell it. A key that holds it is left out, and such a value becomes a space.
const END: char = '\n';

/// Each key and each value, ended by [`END`].
#[derive(Debug, PartialEq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        let mut packed = String::with_capacity(labels.iter().map(|(key, value)| key.len() + value.len() + 2).sum());
        for text in labels.iter().filter(|(key, _)| !key.contains(END)).flat_map(|(key, value)| [key, value]) {
            packed.push_str(if text.contains(END) { " " } else { text });
            packed.push(END);
        }
        Self(packed.into())
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut texts = self.0.split_terminator(END);
        std::iter::from_fn(move || texts.next().zip(texts.next()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn hashes(&self) -> impl Iterator<Item = u32> {
        self.iter().map(|(key, value)| hash(key, value))
    }
}

/// Stands for one label in the index. Two that share it only cost a look at each other's objects.
pub fn hash(key: &str, value: &str) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32fast::hash(key.as_bytes()));
    hasher.update(value.as_bytes());
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_break_cannot_make_up_another_label() {
        let labels = [("a", "x\nb\ny"), ("c\nd", "e"), ("f", ""), ("g", "h")];
        let labels = Labels::new(&labels.map(|(key, value)| (key.into(), value.into())).into());
        assert_eq!(["a", "b", "c", "f", "g"].map(|key| labels.get(key)), [Some(" "), None, None, Some(""), Some("h")]);
        assert_eq!(labels.hashes().last(), Some(hash("g", "h")));
    }
}
