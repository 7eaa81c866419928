//! Keeps docs/reference/operations.md, the alert rules and the processes in step.

use super::repository;

/// Fails unless `scrape` has a sample of every metric that the docs promise of `process`.
pub fn assert_documented_metrics(process: &str, scrape: &str) {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    let docs = read("docs/reference/operations.md");
    let table = docs.split_once("| Metric |").unwrap().1.lines().skip(2).take_while(|line| line.starts_with('|'));
    let rows: Vec<Vec<_>> =
        table.map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect()).collect();
    for row in rows.iter().filter(|row| row[3].split(", ").any(|from| from == process)) {
        assert!(scrape.lines().any(|line| line.starts_with(row[1])), "{process} lacks {}:\n{scrape}", row[1]);
    }
    let alerts = read("deploy/monitoring/alerts.yaml");
    for name in alerts.split(|letter: char| !letter.is_alphanumeric() && letter != '_') {
        assert!(!name.starts_with("airfield_") || rows.iter().any(|row| row[1] == name), "an alert uses {name}");
    }
}
