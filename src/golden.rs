//! Compares what the code renders with the committed files. `hack/generate` rewrites those.

/// `path` is from the root of the checkout.
pub fn assert_generated(path: &str, text: &str) {
    let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("AIRFIELD_GENERATE").is_some() {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, text).unwrap();
    }
    let is_current = std::fs::read_to_string(&file).is_ok_and(|committed| committed == text);
    assert!(is_current, "{path} is out of date; run hack/generate");
}

/// Compares manifests with the file of that name in tests/golden.
pub fn assert_golden(name: &str, objects: &[impl serde::Serialize]) {
    let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/golden");
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true, snapshot_path => folder}, {
        insta::assert_snapshot!(name, documents.join("---\n"));
    });
}
