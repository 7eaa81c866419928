//! Watches.

use serde_json::{Value, json};

use super::objects::*;
use crate::harness::{Fleet, Watch};

/// The next `count` events, as `TYPE name`.
async fn next(watch: &mut Watch, count: usize) -> Vec<String> {
    let mut events = Vec::new();
    for _ in 0..count {
        let event = watch.next().await.expect("the watch ended");
        events.push(format!("{} {}", text(&event["type"]), name(&event["object"])));
    }
    events
}

#[tokio::test]
async fn a_watch_follows_its_selector_across_members_and_resumes_anywhere() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let [first, second] = [new_project(&hub, 1).await, new_project(&hub, 2).await];
    new_plane(&hub, &first, "a", json!({})).await;
    new_plane(&hub, &second, "b", json!({})).await;
    let selected = format!("{ALL_PLANES}?labelSelector=chosen={first}");
    let from = |version: i64| format!("{selected}&resourceVersion={version}");
    let start = version(&hub.get(&selected).await.ok());
    let mut live = hub.watch(&from(start)).await;

    let mut versions = vec![start];
    for (home, name, change) in [
        (&first, "a", json!({"chosen": first})),
        (&second, "b", json!({"chosen": first})),
        (&first, "a", json!({"other": "label"})),
        (&second, "b", json!({"chosen": null})),
        (&first, "a", json!({"chosen": "not"})),
    ] {
        versions.push(version(&hub.merge(&format!("{}/{name}", planes(home)), labels(change)).await.ok()));
    }
    assert!(versions.is_sorted_by(|earlier, later| earlier < later));
    let expected = ["ADDED a", "ADDED b", "MODIFIED a", "DELETED b", "DELETED a"];
    assert_eq!(next(&mut live, 5).await, expected);
    for (index, start) in versions[..5].iter().enumerate() {
        assert_eq!(next(&mut hub.watch(&from(*start)).await, 5 - index).await, expected[index..]);
    }
    // An object that stops matching is shown as it last matched, at the version of the change.
    let left = hub.watch(&from(versions[4])).await.next().await.unwrap()["object"].take();
    assert_eq!((text(&left["metadata"]["labels"]["chosen"]), version(&left)), (first.clone(), versions[5]));

    let mut by_field = hub.watch(&format!("{}?fieldSelector=spec.version=v1.34.3", planes(&first))).await;
    assert_eq!(next(&mut by_field, 1).await, ["ADDED a"]);
    hub.merge(&format!("{}/a", planes(&first)), json!({"spec": {"version": "v1.33.4"}})).await.ok();
    assert_eq!(next(&mut by_field, 1).await, ["DELETED a"]);

    assert_eq!(hub.watch(&from(1)).await.failure().await, 410);
}

#[tokio::test]
async fn a_streaming_list_ends_with_a_bookmark_and_goes_on_as_a_watch() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 1).await;
    new_plane(&hub, &home, "a", json!({})).await;
    let newest = version(&new_plane(&hub, &home, "b", json!({})).await);

    for (accept, kind, start) in [
        ("application/json", "ControlPlane", String::new()),
        ("application/json", "ControlPlane", "1".to_owned()),
        (METADATA, "PartialObjectMetadata", newest.to_string()),
    ] {
        let path = format!("{}?{STREAMING_LIST}&resourceVersion={start}", planes(&home));
        let mut watch = hub.header("accept", accept).watch(&path).await;
        assert_eq!(next(&mut watch, 2).await, ["ADDED a", "ADDED b"]);
        let end = watch.next().await.unwrap();
        assert!(end["type"] == "BOOKMARK" && end["object"]["kind"] == kind && version(&end["object"]) >= newest);
        assert_eq!(end["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"], "true");
        hub.merge(&format!("{}/a", planes(&home)), labels(json!({"start": start}))).await.ok();
        let change = watch.next().await.unwrap();
        assert!(change["type"] == "MODIFIED" && change["object"]["kind"] == kind, "{change}");
    }

    let only_changes = format!("{}?sendInitialEvents=false&resourceVersionMatch=NotOlderThan", planes(&home));
    let mut watch = hub.header("accept", TABLE).watch(&only_changes).await;
    hub.merge(&format!("{}/b", planes(&home)), labels(json!({"seen": "yes"}))).await.ok();
    let event = watch.next().await.unwrap();
    assert_eq!([&event["type"], &event["object"]["rows"][0]["cells"][0]], ["MODIFIED", "b"]);
}

#[tokio::test]
async fn a_quiet_watch_ends_on_time_and_is_told_how_far_it_got() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let home = new_project(&hub, 2).await;
    let start = version(&hub.get(&planes(&home)).await.ok());
    let unseen = version(&new_plane(&hub, &home, "a", json!({})).await);
    let whole = async |query: &str| {
        let quiet = format!("{}?labelSelector=absent&resourceVersion={start}&timeoutSeconds=3{query}", planes(&home));
        let (mut watch, mut events) = (hub.watch(&quiet).await, Vec::<Value>::new());
        while let Some(event) = watch.next().await {
            events.push(event);
        }
        events
    };
    let (without, with) = tokio::join!(whole(""), whole("&allowWatchBookmarks=true"));
    assert!(without.is_empty(), "{without:?}");
    assert!(with.iter().all(|event| event["type"] == "BOOKMARK"));
    assert!(version(&with.last().expect("no bookmark")["object"]) >= unseen);
}

/// In kube-apiserver's words. The differential test cannot ask these, as its member may have streaming lists off.
#[tokio::test]
async fn a_streaming_list_needs_not_older_than() {
    let fleet = Fleet::shared().await;
    let hub = fleet.hub.http().await;
    let required = "Forbidden: sendInitialEvents requires setting resourceVersionMatch to NotOlderThan";
    let unsupported = r#"Unsupported value: "Exact": supported values: "NotOlderThan""#;
    let field = "resourceVersionMatch";
    let causes = [("FieldValueForbidden", required), ("FieldValueNotSupported", unsupported)]
        .map(|(reason, message)| json!({"reason": reason, "message": message, "field": field}));
    for (matching, summary, causes) in [
        ("", format!("{field}: {required}"), &causes[..1]),
        ("Exact", format!("[{field}: {required}, {field}: {unsupported}]"), &causes[..]),
    ] {
        let query = format!("watch=true&sendInitialEvents=true&{field}={matching}");
        let answer = hub.get(&join(&planes("default"), &query)).await;
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "reason": "Invalid", "code": 422,
            "message": format!(r#"ListOptions.meta.k8s.io "" is invalid: {summary}"#),
            "details": {"group": "meta.k8s.io", "kind": "ListOptions", "causes": causes},
        });
        assert_eq!((answer.code, answer.json), (422, status));
    }
}
