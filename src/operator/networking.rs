//! How a control plane is to be reached, from its spec and from the defaults of its first start.

use crate::api::control_plane::{ControlPlaneSpec, ServiceType};
use crate::api::reason::Reason;
use crate::contract::route::Gateway;
use crate::contract::{Assignment, Defaults, Problem, Record};
use crate::reconcile::Key;

#[derive(Clone, Debug, PartialEq)]
pub struct Networking {
    /// That of the Service itself, so never Shared.
    pub service_type: ServiceType,
    pub shared: Option<Shared>,
    pub tunnel: bool,
}

/// A name on the member's gateway.
#[derive(Clone, Debug, PartialEq)]
pub struct Shared {
    pub host: String,
    pub gateway: Gateway,
}

/// The recorded defaults, or those of a control plane that starts for the first time.
pub fn defaults(record: &Record, assignment: &Assignment, takes_workers: bool) -> Defaults {
    let new = Defaults { shared: assignment.gateway.is_some(), tunnel: takes_workers, verify_kubelets: true };
    record.defaults.or(record.keys.is_none().then_some(new)).unwrap_or_default()
}

impl Networking {
    pub fn of(
        key: &Key,
        spec: &ControlPlaneSpec,
        assignment: &Assignment,
        record: &Record,
        defaults: Defaults,
    ) -> Result<Self, Problem> {
        let tunnel = spec.tunnel.enabled.unwrap_or(defaults.tunnel);
        let usual = if defaults.shared { ServiceType::Shared } else { assignment.policy.service_type };
        let service_type = spec.service_type.unwrap_or(usual);
        if service_type != ServiceType::Shared {
            return Ok(Self { service_type, shared: None, tunnel });
        }
        let missing = || Problem::new(Reason::NoGateway, "The service type is Shared, but this member has no gateway");
        let gateway = assignment.gateway.clone().ok_or_else(missing)?;
        // A project's name has no dot, so no control plane can have the name of another project's.
        let own = format!("{}.{}.", key.name, key.namespace);
        // Adopted data has the name of its former owner.
        let host = record.host.clone().filter(|host| host.starts_with(&own)).unwrap_or(own + &gateway.domain);
        Ok(Self { service_type: ServiceType::ClusterIP, shared: Some(Shared { host, gateway }), tunnel })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::contract::{Policy, Programs};

    /// The host name and whether there is a tunnel, on a member that runs pods.
    fn chosen(mut spec: Value, domain: Option<&str>, record: Value) -> Result<(Option<String>, bool), Reason> {
        spec["version"] = "v1.34.3".into();
        let (spec, record) = (serde_json::from_value(spec).unwrap(), serde_json::from_value(record).unwrap());
        let mut assignment =
            Assignment::new(String::new(), "1.34.3".parse().unwrap(), Programs::default(), Policy::default());
        assignment.gateway = domain.map(|it| serde_json::from_value(json!({"domain": it, "port": 443})).unwrap());
        let found =
            Networking::of(&Key::new("shop", "a"), &spec, &assignment, &record, defaults(&record, &assignment, true));
        found.map(|it| (it.shared.map(|shared| shared.host), it.tunnel)).map_err(|problem| problem.reason)
    }

    #[test]
    fn only_a_new_control_plane_gets_the_new_defaults() {
        let (name, shared) = (Some("a.shop.one.test".to_owned()), json!({"serviceType": "Shared"}));
        assert_eq!(chosen(json!({}), Some("one.test"), json!({})), Ok((name.clone(), true)));
        assert_eq!(chosen(json!({"tunnel": {"enabled": false}}), None, json!({})), Ok((None, false)));
        assert_eq!(chosen(json!({}), Some("one.test"), json!({"keys": "k"})), Ok((None, false)));
        assert_eq!(chosen(json!({}), Some("one.test"), json!({"defaults": {"tunnel": true}})), Ok((None, true)));
        assert_eq!(chosen(shared.clone(), None, json!({})), Err(Reason::NoGateway));
        let adopted = json!({"keys": "k", "host": "a.other.one.test"});
        assert_eq!(chosen(shared.clone(), Some("one.test"), adopted), Ok((name.clone(), false)));
        assert_eq!(chosen(shared, Some("two.test"), json!({"keys": "k", "host": name})), Ok((name, false)));
    }
}
