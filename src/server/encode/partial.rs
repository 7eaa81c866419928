//! PartialObjectMetadata.

pub(super) fn write_metadata(out: &mut String, api_version: &str, metadata: impl FnOnce(&mut String)) {
    out.extend([r#"{"kind":"PartialObjectMetadata","apiVersion":""#, api_version, r#"","metadata":"#]);
    metadata(out);
    out.push('}');
}
