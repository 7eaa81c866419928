//! PartialObjectMetadata.

use crate::view::Object;

fn head(api_version: &str) -> [&str; 3] {
    [r#"{"kind":"PartialObjectMetadata","apiVersion":""#, api_version, r#"","metadata":"#]
}

pub(super) fn write_metadata(out: &mut String, api_version: &str, metadata: impl FnOnce(&mut String)) {
    out.extend(head(api_version));
    metadata(out);
    out.push('}');
}

pub(super) fn len(api_version: &str, object: &Object) -> usize {
    head(api_version).map(str::len).iter().sum::<usize>() + object.metadata_len() + 1
}
