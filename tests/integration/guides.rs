//! Runs the `console` blocks of docs/guides as one story, and compares their output with what the guides show.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::harness::{Cluster, Cmd, DEADLINE, Fleet, repository, scratch_dir, search_path};

const SEPARATOR: &str = "--- next command ---";

/// Each command of a guide, with the output that it shows.
fn commands(guide: &str) -> Vec<(String, String)> {
    let mut found: Vec<(String, String)> = Vec::new();
    let blocks = guide.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    for line in blocks.flat_map(str::lines) {
        let is_open =
            |command: &str| command.ends_with('\\') || command.contains("<<END") && !command.ends_with("\nEND");
        match (found.last_mut(), line.strip_prefix("$ ")) {
            (Some((command, _)), _) if is_open(command) => *command += &format!("\n{line}"),
            (_, Some(command)) => found.push((command.to_owned(), String::new())),
            (last, None) => last.unwrap().1 += &format!("{line}\n"),
        }
    }
    found
}

/// The words of `output`, without what differs from run to run: ages, ports, hashes and the names of backups.
fn steady(output: &str) -> Vec<String> {
    let varying = Regex::new(r"\b(\d+[smh])+\b|\d{8}-[-0-9a-f]+|[0-9a-f]{16}|:\d{4,5}\b").unwrap();
    varying.replace_all(output, "*").split_whitespace().map(str::to_owned).collect()
}

/// A right arrives a moment after the write that gives it, so a question is asked until it gets the "yes" that is shown.
fn step((command, shown): &(String, String)) -> String {
    let limit = DEADLINE.as_secs();
    let wait = format!("SECONDS=0; until {command} &>/dev/null || ((SECONDS > {limit})); do sleep 0.2; done\n");
    format!("{}{command}\necho {SEPARATOR}\n", if shown == "yes\n" { &wait } else { "" })
}

async fn follow(user: &Cluster, folder: &Path, name: &str) {
    let target = format!("file://{}", folder.join("backups").display());
    follow_in(user.command("bash").env("PATH", search_path()).env("BACKUP_URL", target).current_dir(folder), name).await
}

pub async fn follow_in(bash: Cmd, name: &str) {
    let commands = commands(&fs::read_to_string(repository(&format!("docs/guides/{name}.md"))).unwrap());
    assert!(!commands.is_empty(), "{name} has no console block");
    let script: String = commands.iter().map(step).collect();
    let output = bash.args(["-euo", "pipefail", "-c", &format!("exec 2>&1\n{script}")]).output().await;
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{name} failed:\n{printed}");
    let differing =
        commands.iter().zip(printed.split(SEPARATOR)).filter(|((_, shown), it)| steady(shown) != steady(it));
    let differing: String = differing.map(|((command, _), printed)| format!("$ {command}{printed}\n")).collect();
    assert!(differing.is_empty(), "{name} shows other output than this:\n{differing}");
}

#[tokio::test]
async fn the_guides_work_as_written() {
    let (fleet, folder) = (Fleet::private(2).await, scratch_dir("guides"));
    fs::create_dir(folder.join("backups")).unwrap();
    for member in ["member-1.kubeconfig", "member-2.kubeconfig"] {
        fs::copy(fleet.dir.join(member), folder.join(member)).unwrap();
    }
    for name in ["onboard-a-team", "set-up-backups"] {
        follow(&fleet.hub, &folder, &format!("admin/{name}")).await;
    }
    let tenant = fleet.hub.as_user("shop-dev", &["shop-admins"]);
    for (person, group) in [("dana", "shop-devs"), ("sam", "support")] {
        fs::copy(fleet.login(person, &[group]).await.kubeconfig, folder.join(format!("{person}.kubeconfig"))).unwrap();
    }
    for name in [
        "create",
        "bootstrap",
        "give-a-team-access",
        "after-a-leak",
        "upgrade",
        "back-up",
        "restore",
        "sleep",
        "not-ready",
        "helm",
    ] {
        follow(&tenant, &folder, &format!("tenant/{name}")).await;
    }
    for name in ["upgrade-airfield", "policy-and-quotas", "empty-a-member", "gitops"] {
        follow(&fleet.hub, &folder, &format!("admin/{name}")).await;
    }
    fleet.stop("manager-1").await;
    fleet.stop("member-1").await;
    follow(&fleet.hub, &folder, "admin/recover").await;
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let listed = Cmd::new("find").words("README.md CHANGELOG.md CONTRIBUTING.md docs -name *.md");
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |title: &str| title.trim().to_lowercase().replace(['\'', ',', '`', ':'], "").replace(' ', "-");
    let mut broken = Vec::new();
    for page in listed.current_dir(repository("")).run_blocking().unwrap().lines().map(repository) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut anchors =
                text.lines().filter_map(|line| Some(anchor(line.strip_prefix('#')?.trim_start_matches('#'))));
            if !target.exists() || found.get(2).is_some_and(|wanted| !anchors.any(|it| it == wanted.as_str())) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
