//! Expands `$(VARIABLE)` in arguments, as the kubelet does.

use super::folder::{Folder, Launch};

pub fn expand_all(args: &[String], folder: &Folder, launch: &Launch) -> Vec<String> {
    let loopback = || "127.0.0.1".to_owned();
    let variables = [
        ("$(FILES)", folder.files(launch.component).display().to_string()),
        ("$(DATA)", folder.data(&launch.name).display().to_string()),
        ("$(NAME)", launch.name.clone()),
        ("$(HOST)", loopback()),
        ("$(IP)", loopback()),
        ("$(BIND)", loopback()),
        ("$(PORT)", launch.ports[0].to_string()),
        ("$(PEER_PORT)", launch.ports[1].to_string()),
        ("$$", "$".to_owned()),
    ];
    let extra_ports: Vec<_> = launch.extra_ports.iter().map(|(name, port)| (format!("$({name})"), port)).collect();
    let variables: Vec<_> =
        variables.into_iter().chain(extra_ports.iter().map(|(name, port)| (&**name, port.to_string()))).collect();
    args.iter().map(|arg| expand(arg, &variables)).collect()
}

/// One pass from left to right, so that no value is expanded in its turn.
fn expand(mut text: &str, variables: &[(&str, String)]) -> String {
    let mut expanded = String::new();
    while let Some(start) = text.find('$') {
        let (before, rest) = text.split_at(start);
        let known = variables.iter().find(|(name, _)| rest.starts_with(name));
        let (name, value) = known.map_or(("$", "$"), |(name, value)| (name, value));
        expanded.extend([before, value]);
        text = &rest[name.len()..];
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_expand_as_in_a_container() {
        let variables = [("$(A)", "$(B)".to_owned()), ("$(B)", "b".to_owned()), ("$$", "$".to_owned())];
        assert_eq!(expand("$(A)/$(B) $$(B) $$$(B) $(C) $", &variables), "$(B)/b $(B) $b $(C) $");
    }
}
