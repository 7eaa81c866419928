//! Lists that span members, and their forms. The differential suite covers lists of one project.

use std::io::Read;

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, Http};

/// Control planes a and b in a project on member-1, c and d in one on member-2, and the path that lists just these.
async fn spread(hub: &Http) -> (String, [String; 2]) {
    let homes = [new_project(hub, 1).await, new_project(hub, 2).await];
    for (home, name, version) in [(1, "d", "v1.33.4"), (0, "b", "v1.33.4"), (1, "c", "v1.34.3"), (0, "a", "v1.34.3")] {
        let changes = json!({"metadata": {"labels": {"run": homes[0], "id": name}}, "spec": {"version": version}});
        new_plane(hub, &homes[home], name, changes).await;
    }
    (format!("{ALL_PLANES}?labelSelector=run={}", homes[0]), homes)
}

#[tokio::test]
async fn selectors_and_pages_span_members() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let (all, [first, second]) = spread(&hub).await;
    for (query, expected) in [
        ("", "abcd"),
        (",id+in+(a,d)", "ad"),
        (",id+notin+(a,d),!absent", "bc"),
        (",fleet.airfield.dev/member=member-2", "cd"),
        ("&fieldSelector=spec.member=member-1", "ab"),
        ("&fieldSelector=spec.member!=member-1,spec.version=v1.33.4", "d"),
        ("&fieldSelector=metadata.name=c", "c"),
        (&format!("&fieldSelector=metadata.namespace!={first}"), "cd"),
    ] {
        assert_eq!(names(&hub.get(&format!("{all}{query}")).await.ok()).concat(), expected, "{query}");
    }

    let page = hub.get(&format!("{all}&limit=1")).await.ok();
    hub.post(&planes(&second), &merged(plane(&second, "e"), labels(json!({"run": first})))).await.ok();
    hub.merge(&format!("{}/c", planes(&second)), labels(json!({"run": null}))).await.ok();
    let mut pages = vec![page];
    while let token = text(&pages.last().unwrap()["metadata"]["continue"])
        && !token.is_empty()
    {
        pages.push(hub.get(&format!("{all}&limit=2&continue={token}")).await.ok());
    }
    assert_eq!(pages.iter().map(|page| names(page).concat()).collect::<Vec<_>>(), ["a", "bc", "d"]);
    let then = version(&pages[0]);
    assert!(pages.iter().all(|page| version(page) == then));

    let at = async |version: i64, how: &str| hub.get(&format!("{all}&resourceVersion={version}{how}")).await;
    assert_eq!(names(&at(then, "&resourceVersionMatch=Exact").await.ok()).concat(), "abcd");
    assert_eq!(names(&at(then, "&resourceVersionMatch=NotOlderThan").await.ok()).concat(), "abde");
    assert_eq!(names(&at(0, "").await.ok()).concat(), "abde");
    assert_eq!(at(1, "&resourceVersionMatch=Exact").await.json["reason"], "Expired");
    let future = at(i64::MAX, "&resourceVersionMatch=NotOlderThan").await;
    future.refused(504);
    assert_eq!(future.json["details"]["causes"][0]["reason"], "ResourceVersionTooLarge");

    let unselected = hub.get(&format!("{}?limit=1", planes(&second))).await.ok();
    assert_eq!(unselected["metadata"]["remainingItemCount"], 2);
}

#[tokio::test]
async fn a_list_comes_as_a_table_as_metadata_or_compressed() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let (all, [first, _]) = spread(&hub).await;
    let accepting = async |accept: &str, query: &str| hub.header("accept", accept).get(&format!("{all}{query}")).await;

    let table = accepting(TABLE, "").await.ok();
    let column = |name: &str| -> Vec<Value> {
        let index = each(&table["columnDefinitions"]).position(|column| column["name"] == name).expect(name);
        each(&table["rows"]).map(|row| row["cells"][index].clone()).collect()
    };
    assert_eq!(column("Name"), ["a", "b", "c", "d"]);
    assert_eq!(column("Member"), ["member-1", "member-1", "member-2", "member-2"]);
    assert_eq!(column("Version"), ["v1.34.3", "v1.33.4", "v1.34.3", "v1.33.4"]);
    assert_eq!(column("Replicas"), [1; 4]);
    assert!(column("Age").iter().all(|age| text(age).ends_with('s')));
    assert!(each(&table["columnDefinitions"]).any(|column| column["priority"] == 1));
    for (include, kind) in
        [("", json!("PartialObjectMetadata")), ("Object", json!("ControlPlane")), ("None", Value::Null)]
    {
        let table = accepting(TABLE, &format!("&includeObject={include}")).await.ok();
        assert_eq!(table["rows"][0]["object"]["kind"], kind);
    }
    accepting(TABLE, "&includeObject=Everything").await.refused(400);
    let older = accepting("application/json;as=Table;v=v1beta1;g=meta.k8s.io", "&limit=3").await.ok();
    assert_eq!((text(&older["apiVersion"]).as_str(), each(&older["rows"]).len()), ("meta.k8s.io/v1beta1", 3));
    assert_ne!(text(&older["metadata"]["continue"]), "");

    // What the hub's garbage collector sends.
    let protobuf_first = format!("{},{METADATA_LIST}", METADATA_LIST.replace("json", "vnd.kubernetes.protobuf"));
    let metadata = accepting(&protobuf_first, "").await.ok();
    assert_eq!(metadata["kind"], "PartialObjectMetadataList");
    assert_eq!(names(&metadata).concat(), "abcd");
    assert!(each(&metadata["items"]).all(|item| item["kind"] == "PartialObjectMetadata" && item["spec"].is_null()));
    accepting("application/vnd.kubernetes.protobuf", "").await.refused(406);

    let padding = json!({"metadata": {"annotations": {"padding": "x".repeat(200_000)}}});
    hub.merge(&format!("{}/a", planes(&first)), padding).await.ok();
    for accept in ["application/json", TABLE, METADATA_LIST] {
        let asking = hub.header("accept", accept).header("accept-encoding", "gzip");
        let (head, body) = asking.start("GET", &all, Vec::new()).await.unwrap().into_parts();
        let (packed, mut unpacked) = (body.collect_bytes().await.unwrap(), String::new());
        assert_eq!(head.headers["content-encoding"], "gzip");
        flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut unpacked).unwrap();
        assert!(packed.len() < unpacked.len() / 5);
        let (unpacked, plain): (Value, _) = (serde_json::from_str(&unpacked).unwrap(), accepting(accept, "").await);
        assert_eq!(plain.header("content-encoding"), "");
        assert_eq!(unpacked["items"], plain.json["items"]);
        assert_eq!(unpacked["rows"][0]["object"], plain.json["rows"][0]["object"]);
    }
    // A length shows that the hub did not have to inflate it.
    let plain = hub.get(&all).await;
    assert_eq!(plain.header("content-length"), plain.text.len().to_string());
}
