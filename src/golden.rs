//! Compares manifests with the files in tests/golden. `hack/generate` rewrites those.

pub fn assert_golden(name: &str, objects: &[impl serde::Serialize]) {
    let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true, snapshot_path => folder}, {
        insta::assert_snapshot!(name, documents.join("---\n"));
    });
}
