//! Imports point one way: down the list in src/lib.rs, and in no circle among the modules of one folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::harness::repository;

static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ *(?:pub\S* )?use ([^;]*);").unwrap());
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b(crate|super)(::\w+)+").unwrap());
static MOD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(#\[cfg.*\n)?(?:pub\S* )?mod ([a-z0-9_]+);").unwrap());

/// The segments of a path, from the crate's root.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    uses: Vec<Segments>,
    /// What its own `use` lines bring in, by name.
    imported: BTreeMap<String, Segments>,
}

/// Spells out a `use` tree: `a::{b, c}` gives `a::b` and `a::c`.
fn flatten(tree: &str) -> Vec<String> {
    let Some((prefix, group)) = tree.split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    };
    let items = group.trim_end().strip_suffix('}').unwrap().split(is_separator).filter(|item| !item.trim().is_empty());
    items.flat_map(flatten).map(|item| format!("{}{item}", prefix.trim())).collect()
}

fn absolute(path: &str, module: &[String]) -> Segments {
    let mut found = module.to_vec();
    for segment in path.split("::") {
        match segment {
            "crate" => found.clear(),
            "super" => drop(found.pop()),
            "self" => {}
            name => found.push(name.to_owned()),
        }
    }
    found
}

fn read(path: &Path, module: Segments, modules: &mut BTreeMap<Segments, Module>) {
    let file = if path.is_dir() && path.join("mod.rs").exists() { path.join("mod") } else { path.to_owned() };
    let text = fs::read_to_string(file.with_extension("rs")).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code = code.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let mut found = Module::default();
    for tree in USE.captures_iter(&code) {
        for item in flatten(&tree[1]) {
            let path = absolute(item.split(" as ").next().unwrap(), &module);
            found.imported.insert(item.rsplit([':', ' ']).next().unwrap().to_owned(), path.clone());
            found.uses.push(path);
        }
    }
    found.uses.extend(PATH.find_iter(&code).map(|path| absolute(path.as_str(), &module)));
    for child in children(&code) {
        read(&path.join(&child), [module.clone(), vec![child]].concat(), modules);
    }
    modules.insert(module, found);
}

/// The modules that `code` declares, but for those that only tests have.
fn children(code: &str) -> Vec<String> {
    MOD.captures_iter(code).filter(|it| it.get(1).is_none()).map(|it| it[2].to_owned()).collect()
}

/// The module that defines `path`, which may be another than the one that exports it.
fn definer(path: &[String], modules: &BTreeMap<Segments, Module>) -> Segments {
    let length = (0..=path.len()).rfind(|length| modules.contains_key(&path[..*length])).unwrap_or(0);
    let origin = path.get(length).and_then(|name| modules.get(&path[..length])?.imported.get(name));
    origin.filter(|origin| *origin != path).map_or_else(|| path[..length].to_vec(), |origin| definer(origin, modules))
}

#[test]
fn imports_point_one_way() {
    let (order, mut modules) = (children(&fs::read_to_string(repository("src/lib.rs")).unwrap()), BTreeMap::new());
    order.iter().for_each(|top| read(&repository("src").join(top), vec![top.clone()], &mut modules));
    // Each import becomes one between two modules of the same folder.
    let mut imports = BTreeSet::new();
    for (from, path) in modules.iter().flat_map(|(from, module)| module.uses.iter().map(move |path| (from, path))) {
        let to = definer(path, &modules);
        let Some(fork) = from.iter().zip(&to).position(|(one, other)| one != other) else { continue };
        let rank = |path: &Segments| order.iter().position(|top| *top == path[0]);
        assert!(rank(from) <= rank(&to), "{} imports {}, which is above it", from.join("::"), to.join("::"));
        imports.insert((from[..=fork].join("::"), to[..=fork].join("::")));
    }
    assert!(imports.contains(&("manager".into(), "contract".into())), "the imports were not read");
    assert!(!imports.contains(&("manager".into(), "operator".into())), "they share only the contract");
    // Drops each import whose target imports nothing, or whose source nothing imports. Only circles remain.
    while let Some(end) = (imports.iter())
        .find(|(from, to)| !imports.iter().any(|it| it.0 == *to) || !imports.iter().any(|it| it.1 == *from))
    {
        imports.remove(&end.clone());
    }
    assert!(imports.is_empty(), "these imports form a circle: {imports:#?}");
}
