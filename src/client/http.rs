//! What all of sheepdog's HTTP requests share: which certificates they trust, and which proxy they use.

use std::env;
use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper_util::client::proxy::matcher::Matcher;
use percent_encoding::percent_decode_str;
use ureq::config::ConfigBuilder;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy, RequestBuilder};

/// These name the certificate authorities to trust in place of the system's.
pub const TRUST_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Of each pair, the first that is set counts, as for curl.
const PROXY_VARIABLES: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];
const NO_PROXY_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// The names of the variables that decide whether a webhook can be reached.
pub fn variable_names() -> impl Iterator<Item = &'static str> {
    [TRUST_VARIABLES, PROXY_VARIABLES, NO_PROXY_VARIABLES].into_iter().flatten()
}

/// The variables of [`variable_names`] that are set, with paths made absolute.
pub fn variables() -> impl Iterator<Item = (&'static str, OsString)> {
    variable_names().filter_map(|name| {
        let value = env::var_os(name).filter(|value| !value.is_empty())?;
        let paths = || env::split_paths(&value).filter_map(|path| std::path::absolute(path).ok());
        let anchored = TRUST_VARIABLES.contains(&name).then(|| env::join_paths(paths()).ok()).flatten();
        Some((name, anchored.unwrap_or(value)))
    })
}

/// A web address, and the login that was written into it.
pub struct Address {
    uri: Uri,
    authorization: Option<String>,
}

impl Address {
    /// The error never quotes the address, which may be a secret.
    pub fn parse(url: &str) -> Result<Self> {
        let mut parts = url.parse::<Uri>()?.into_parts();
        let authority = parts.authority.clone().context("it names no host")?;
        let mut authorization = None;
        if let Some((login, host)) = authority.as_str().rsplit_once('@') {
            let login = if login.contains(':') { login.to_owned() } else { format!("{login}:") };
            let login: Vec<u8> = percent_decode_str(&login).collect();
            authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(login)));
            parts.authority = Some(host.parse()?);
        }
        Ok(Self { uri: Uri::from_parts(parts)?, authorization })
    }

    /// A client that talks only to this address. A proxy or a redirect would hand a token to a server
    /// that nobody named, and its answer to a probe would not be the agent's.
    pub fn direct(&self) -> Result<ConfigBuilder<AgentScope>> {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .user_agent(concat!("sheepdog/", env!("CARGO_PKG_VERSION")));
        match self.is_secure() {
            true => Ok(config.tls_config(TlsConfig::builder().root_certs(authorities()?).build())),
            false => Ok(config),
        }
    }

    /// The proxy that the environment names for this address. Plain `http` never uses one, because the proxy
    /// could read the request.
    pub fn proxy(&self) -> Result<Option<Proxy>> {
        let Some(proxy) = first_set(PROXY_VARIABLES).filter(|_| self.is_secure()) else { return Ok(None) };
        if is_exempt(&self.uri, &first_set(NO_PROXY_VARIABLES).unwrap_or_default()) {
            return Ok(None);
        }
        Proxy::new(&proxy).map(Some).ok().context("HTTPS_PROXY is not the address of a proxy")
    }

    /// Begins a request with `method`, which gets the address without its login.
    pub fn request<B>(&self, method: impl FnOnce(&Uri) -> RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.authorization {
            Some(authorization) => method(&self.uri).header("authorization", authorization),
            None => method(&self.uri),
        }
    }

    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    fn is_secure(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }
}

fn first_set(names: [&str; 2]) -> Option<String> {
    names.into_iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty())
}

fn is_exempt(uri: &Uri, no_proxy: &str) -> bool {
    // The matcher takes `*` for every name, but for no numeric address.
    no_proxy.trim() == "*" || Matcher::builder().all("proxy").no(no_proxy).build().intercept(uri).is_none()
}

/// Read anew for each client, so that an authority that has just been installed needs no new daemon.
fn authorities() -> Result<RootCerts> {
    let found = rustls_native_certs::load_native_certs();
    if !found.certs.is_empty() {
        return Ok(found.certs.iter().map(|it| Certificate::from_der(it).to_owned()).into());
    }
    if let Some((name, path)) = variables().find(|(name, _)| TRUST_VARIABLES.contains(name)) {
        bail!("no certificate can be read from {}, which {name} names", path.display());
    }
    // A small container has no certificate store at all.
    Ok(RootCerts::WebPki)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_takes_domains_ranges_and_a_star() {
        let is_exempt = |host, list| is_exempt(&format!("https://{host}/x").parse().unwrap(), list);
        for host in ["corp.example", "chat.corp.example:8443", "10.1.2.3", "[::1]"] {
            assert!(is_exempt(host, "corp.example, 10.0.0.0/8,::1") && is_exempt(host, "*"), "{host}");
            assert!(!is_exempt(host, "") && !is_exempt(host, "orp.example,10.1.2.30"), "{host}");
        }
    }
}
