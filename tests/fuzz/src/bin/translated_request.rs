//! Any body or patch, for any stored object, gives JSON or a refusal.
#![no_main]

use serde_json::value::RawValue;
use vestibule::internals::Format;
use vestibule::internals::removed_apis::{ClientAge, Named, PatchType, REMOVED, Referrer, Successors, Write, Writer};
use vestibule::internals::removed_apis::{Revision, edited, manifest_in, parse};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [resource, ref rest @ ..] = *data else { return };
    let Some(translation) = vestibule_fuzz::translation(resource) else { return };
    // A line break parts the body from the stored object.
    let mut parts = rest.splitn(2, |byte| *byte == b'\n');
    let (body, stored) = (parts.next().unwrap_or_default(), parts.next());

    let successors = Successors(REMOVED.iter().map(|removed| (removed, "g/v1")).collect());
    let _ = (manifest_in(rest), Revision::all_in(rest));
    let named =
        Named { asked: "v2", api_versions: &["v1"], kind: "A", name: "a", namespace: None, release_namespace: "" };
    let _ = named.version_in(&String::from_utf8_lossy(rest));

    let referrer = [Referrer::Autoscaler, Referrer::Quota, Referrer::Role, Referrer::Other][usize::from(resource) % 4];
    let store = |object: &mut _| referrer.store(object, &successors);
    let _ = edited((rest, Format::Protobuf), referrer, translation.message(), store);
    let updated = edited((body, Format::Json), referrer, None, store);
    let Ok(body) = parse(body, Some(Format::Json), None) else { return };
    let write = Write { translation, stored, served: &["validatingadmissionpolicies"], may_add_precondition: true };
    let age = data.len().is_multiple_of(2).then(|| ClientAge::filtered(17));
    let patches =
        [PatchType::Json, PatchType::Merge, PatchType::Strategic].map(|kind| write.patch(body.clone(), kind, age));
    let others = [
        write.object(body.clone(), ClientAge::in_removed_version(Writer::default(), "1.16", None)),
        write.apply(body.clone(), age),
        write.unchanged_patch(body),
    ];
    let outputs = patches.into_iter().chain(others).flatten().map(|translated| translated.json);
    for output in outputs.chain(updated.expect("valid JSON is refused")) {
        serde_json::from_slice::<&RawValue>(&output).expect("the output is not JSON");
    }
});
