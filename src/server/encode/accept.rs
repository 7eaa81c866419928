//! Content negotiation.

/// One entry of an Accept header.
#[derive(Debug, PartialEq)]
pub struct MediaRange<'a> {
    pub media: String,
    parameters: Vec<(&'a str, &'a str)>,
}

impl MediaRange<'_> {
    pub fn parameter(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    fn quality(&self) -> f32 {
        self.parameter("q").parse().ok().filter(|quality: &f32| quality.is_finite()).unwrap_or(1.0)
    }

    pub fn takes_json(&self) -> bool {
        matches!(self.media.as_str(), "application/json" | "application/*" | "*/*" | "")
    }
}

/// The acceptable entries of an Accept or Accept-Encoding header, best first. An empty header gives one empty entry.
pub fn ranges(header: &str) -> Vec<MediaRange<'_>> {
    fn parse(entry: &str) -> MediaRange<'_> {
        let mut parts = entry.split(';');
        let media = parts.next().unwrap_or_default().trim().to_ascii_lowercase();
        let pairs = parts.filter_map(|part| part.split_once('='));
        MediaRange {
            media,
            parameters: pairs.map(|(key, value)| (key.trim(), value.trim().trim_matches('"'))).collect(),
        }
    }
    let entries = header.split(',').filter(|entry| header.trim().is_empty() || !entry.trim().is_empty());
    let mut ranges: Vec<_> = entries.map(parse).filter(|range| range.quality() > 0.0).collect();
    ranges.sort_by(|a, b| b.quality().total_cmp(&a.quality()).then(a.media.contains('*').cmp(&b.media.contains('*'))));
    ranges
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn entries_come_by_quality_then_in_order_and_refused_ones_not_at_all(
            qualities in prop::collection::vec(0..4u8, 1..8), gap in " {0,2}"
        ) {
            let entry = |(index, quality)| format!("{gap}Type/{index}{gap};{gap}as=\"x\";q=0.{quality}");
            let header = qualities.iter().enumerate().map(entry).collect::<Vec<_>>().join(",");
            let mut expected: Vec<_> = (0..qualities.len()).filter(|index| qualities[*index] > 0).collect();
            expected.sort_by_key(|index| std::cmp::Reverse(qualities[*index]));
            let found = ranges(&header);
            prop_assert!(found.iter().all(|range| range.parameter("as") == "x"));
            let expected: Vec<_> = expected.iter().map(|index| format!("type/{index}")).collect();
            prop_assert_eq!(found.into_iter().map(|range| range.media).collect::<Vec<_>>(), expected);
        }
    }
}
