//! What a certificate signing request asks for.

use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, ParsedExtension};

use super::certificate::host;

pub struct Request {
    pub common_names: Vec<String>,
    pub groups: Vec<String>,
    /// DNS names and IP addresses.
    pub hosts: Vec<String>,
}

impl Request {
    /// `None` for one that cannot be read in full, or that asks for any other kind of name.
    pub fn parse(text: &[u8]) -> Option<Self> {
        // Of several blocks, another reader might take another.
        let [block] = &pem::parse_many(text).ok()?[..] else { return None };
        let (_, request) = X509CertificationRequest::from_der(block.contents()).ok()?;
        let info = &request.certification_request_info;
        let mut hosts = Vec::new();
        for extension in request.requested_extensions()?.filter(|_| info.iter_attributes().count() == 1) {
            match extension {
                ParsedExtension::SubjectAlternativeName(names) => hosts.extend(names.general_names.iter().map(host)),
                ParsedExtension::ParseError { .. } => return None,
                _ => {}
            }
        }
        let text = |value: &AttributeTypeAndValue<'_>| value.as_str().ok().map(str::to_owned);
        Some(Self {
            common_names: info.subject.iter_common_name().map(text).collect::<Option<_>>()?,
            groups: info.subject.iter_organization().map(text).collect::<Option<_>>()?,
            hosts: hosts.into_iter().collect::<Option<_>>()?,
        })
    }
}
