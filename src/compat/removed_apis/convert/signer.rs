//! The signer of a CertificateSigningRequest that names none, which `v1beta1` chose by what was asked for.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509CertificationRequest, parse_x509_pem};

use super::difference::Context;
use crate::compat::removed_apis::fields::Fields;

/// `v1` refuses it, and names the field.
const LEGACY: &str = "kubernetes.io/legacy-unknown";

pub fn default_signer(request: &mut Value, context: &Context) {
    if request.at("spec.signerName").is_null() {
        let signer = context.stored("spec.signerName").as_str().or_else(|| kubelet_signer(request));
        let signer = signer.or_else(|| client_signer(request));
        request.put("spec.signerName", signer.unwrap_or(LEGACY));
    }
}

/// The legacy signer gave a client's certificate from the cluster's CA, once it was approved by hand. So does this one.
fn client_signer(request: &Value) -> Option<&'static str> {
    let (usages, allowed) = (request.list("spec.usages"), ["client auth", "digital signature", "key encipherment"]);
    let is_allowed = |usage: &Value| allowed.iter().any(|name| usage == name);
    let is_for_client = usages.contains(&"client auth".into()) && usages.iter().all(is_allowed);
    is_for_client.then_some("kubernetes.io/kube-apiserver-client")
}

fn kubelet_signer(request: &Value) -> Option<&'static str> {
    let (_, pem) = parse_x509_pem(&BASE64_STANDARD.decode(request.text("spec.request")).ok()?).ok()?;
    let (_, asked) = X509CertificationRequest::from_der(&pem.contents).ok()?;
    let subject = &asked.certification_request_info.subject;
    let is_node = subject.iter_organization().map(|name| name.as_str().ok()).eq([Some("system:nodes")])
        && subject.iter_common_name().last()?.as_str().ok()?.starts_with("system:node:");

    let extensions = asked.requested_extensions().into_iter().flatten();
    let names = extensions.flat_map(|extension| match extension {
        ParsedExtension::SubjectAlternativeName(names) => &names.general_names[..],
        _ => &[],
    });
    let is_host = names.map(|name| matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_)));
    let is_host: Vec<_> = is_host.collect();
    let (purpose, signer) = match is_host.is_empty() {
        true => ("client auth", "kubernetes.io/kube-apiserver-client-kubelet"),
        false => ("server auth", "kubernetes.io/kubelet-serving"),
    };
    let (usages, needed) = (request.list("spec.usages"), ["digital signature", "key encipherment", purpose]);
    let has_usages = usages.len() == needed.len() && needed.iter().all(|usage| usages.contains(&(*usage).into()));
    (is_node && has_usages && !is_host.contains(&false)).then_some(signer)
}
