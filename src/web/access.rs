//! Who may ask: the address that a request names, the page that it came from, and its token.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;

use super::failure::Failure;
use super::{Api, page};
use crate::state::token::{self, Bearer};

/// What a machine is called by itself and by its containers. No stranger can register these.
const LOCAL_NAMES: [&str; 3] = ["localhost", "host.docker.internal", "host.containers.internal"];

/// The names that this server goes by.
#[derive(PartialEq)]
pub struct Site {
    bound: IpAddr,
    names: Vec<String>,
    public: Option<Uri>,
}

impl Site {
    pub fn new(listen: &str, bound: IpAddr, public_url: Option<&str>) -> Self {
        let public = public_url.and_then(|url| url.parse::<Uri>().ok());
        let given = [listen.rsplit_once(':').map(|(host, _)| host), public.as_ref().and_then(Uri::host)];
        let names = LOCAL_NAMES.into_iter().chain(given.into_iter().flatten()).map(String::from).collect();
        Self { bound, names, public }
    }

    /// DNS rebinding needs a name, so a listener that other machines can reach takes any address:
    /// NAT hides which of them are its own. Ports are not compared, because tunnels change them.
    fn goes_by(&self, host: &str) -> bool {
        let is_own = |ip: IpAddr| ip.is_loopback() || !self.bound.is_loopback();
        self.names.iter().any(|name| name.eq_ignore_ascii_case(host))
            || host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
    }

    /// Another port of the same machine is another program's page.
    fn serves_page(&self, origin: &Uri, host: &Authority) -> bool {
        let is_public = |public: &Uri| {
            public.scheme() == origin.scheme() && port(public) == port(origin) && {
                public.host().zip(origin.host()).is_some_and(|(one, other)| one.eq_ignore_ascii_case(other))
            }
        };
        match &self.public {
            Some(public) if is_public(public) => true,
            _ => origin.scheme_str() == Some("http") && origin.authority() == Some(host),
        }
    }

    fn admit(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(host) = host.filter(|host| self.goes_by(host.host())) else {
            return Err(Failure::forbidden(
                "the `Host` is not one of this daemon's; set `public_url` under [daemon] to add a name",
            ));
        };
        let is_own = |origin: &[u8]| Uri::try_from(origin).is_ok_and(|it| self.serves_page(&it, &host));
        match headers.get_all(header::ORIGIN).iter().all(|origin| is_own(origin.as_bytes())) {
            true => Ok(()),
            false => Err(Failure::forbidden("requests from another origin are refused")),
        }
    }
}

fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 })
}

/// Stands before every route and reads no body, so that a new route is the user's alone.
pub async fn check(State(api): State<Api>, mut request: Request, next: Next) -> Result<Response, Failure> {
    api.site.admit(request.headers())?;
    if request.uri().path() != "/health" && !page::has(request.uri().path()) {
        let bearer = identify(&api, request.headers()).await?;
        if bearer != Bearer::User && request.uri().path() != "/hooks" {
            return Err(Failure::forbidden("a run's token can only post that run's events"));
        }
        request.extensions_mut().insert(bearer);
    }
    Ok(next.run(request).await)
}

async fn identify(api: &Api, headers: &HeaderMap) -> Result<Bearer, Failure> {
    let unauthorized = |problem: &str| {
        let message = format!("{problem}; `sheepdog daemon token` prints one");
        Failure::new(StatusCode::UNAUTHORIZED, "unauthorized", message)
    };
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let Some((_, given)) = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
        return Err(unauthorized("there is no `Authorization: Bearer TOKEN` header"));
    };
    // Read each time, so that deleting the file revokes every token at once.
    let user_token = api.off_thread(|home| Ok(token::of_user(home)?)).await?;
    token::verify(&user_token, given.trim()).ok_or_else(|| unauthorized("the token is not this daemon's"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_on_every_interface_takes_any_address_but_no_strange_name() {
        let site = Site::new("0.0.0.0:7070", [0, 0, 0, 0].into(), None);
        for host in ["172.17.0.1", "[fd00::1]", "host.docker.internal", "localhost"] {
            assert!(site.goes_by(host), "{host}");
        }
        for host in ["rebound.example", "172.17.0.1.example", "localhost.example", ""] {
            assert!(!site.goes_by(host), "{host}");
        }
    }

    #[test]
    fn a_listener_goes_by_the_name_that_it_was_given() {
        assert!(Site::new("Build-Box:7070", [192, 0, 2, 1].into(), None).goes_by("build-box"));
    }
}
