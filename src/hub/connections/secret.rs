//! What a connection Secret holds, and when it is due. No I/O.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::api::cluster_api::{CLUSTER_NAME_LABEL, SECRET_TYPE};
use crate::api::control_plane::ConnectionFormat;
use crate::api::hosting::Access;
use crate::api::level::Level;
use crate::api::sources::{CONNECTION_LABEL, Source};
use crate::hub::hosted_user::HostedUser;
use crate::pki;
use crate::reconcile::manifest::{secret_data, string_map};
use crate::reconcile::renewal::{self, LIFETIME, way_in};
use crate::view::Object;

const CONTROL_PLANE: &str = "fleet.airfield.dev/control-plane";

pub struct Wanted {
    pub plane: Arc<Object>,
    pub name: String,
    pub format: ConnectionFormat,
    /// Who the credential is for.
    pub user: String,
}

impl Wanted {
    pub fn by_argo_cd(plane: &Arc<Object>) -> Self {
        let name = format!("airfield.{}", cluster_name(plane));
        Self { plane: plane.clone(), name, format: ConnectionFormat::ArgoCD, user: "argocd".to_owned() }
    }

    pub fn has_endpoint(&self) -> bool {
        self.plane.value()["status"]["endpoint"].is_string()
    }

    pub fn owns(&self, secret: &DynamicObject) -> bool {
        secret.name_any() == self.name
            && secret.labels().get(CONTROL_PLANE).is_some_and(|it| it == self.plane.key.name())
    }

    pub fn is_met_by(&self, secret: &DynamicObject, now: Timestamp) -> bool {
        !renewal::is_due(secret.annotations(), &self.content(&secret.data["data"]), now)
    }

    fn content(&self, data: &Value) -> Value {
        json!([&*self.plane.uid, way_in(&self.plane.value()["status"]), self.format, data])
    }

    pub fn render(&self, access: &Access, now: Timestamp) -> Result<DynamicObject, pki::Error> {
        let (key, user) = (&self.plane.key, HostedUser::new(&self.user, Level::ClusterAdmin));
        let identity = user.credential(access, LIFETIME)?;
        let (type_, label, texts) = match self.format {
            ConnectionFormat::Kubeconfig => {
                let text = user.kubeconfig(key, access, &identity);
                (SECRET_TYPE, (CLUSTER_NAME_LABEL, key.name()), string_map([("value", &text)]))
            }
            ConnectionFormat::ArgoCD => {
                let [ca, cert, private] =
                    [&access.server_ca, &identity.cert, &identity.key].map(|pem| BASE64_STANDARD.encode(pem));
                let mut tls = json!({"caData": ca, "certData": cert, "keyData": private});
                if let Some(name) = access.other_server_name() {
                    tls["serverName"] = name.into();
                }
                let config = json!({"tlsClientConfig": tls}).to_string();
                let texts = [("name", &*cluster_name(&self.plane)), ("server", &access.endpoint), ("config", &config)];
                ("Opaque", ("argocd.argoproj.io/secret-type", "cluster"), string_map(texts))
            }
        };
        let content = json!({"type": type_, "data": secret_data(&texts)});
        let annotations = Some(renewal::annotations(&self.content(&content["data"]), now));
        let mut secret = DynamicObject::new(&self.name, &Source::Secret.resource()).data(content);
        secret.metadata.labels =
            Some(string_map([label, (CONNECTION_LABEL, key.namespace()), (CONTROL_PLANE, key.name())]));
        secret.metadata.annotations = annotations;
        Ok(secret)
    }
}

/// A project's name has no dot, so no two control planes share this.
fn cluster_name(plane: &Object) -> String {
    format!("{}.{}", plane.key.name(), plane.key.namespace())
}
