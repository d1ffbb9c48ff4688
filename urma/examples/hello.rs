//! A WRITE, a READ and a SEND between two contexts, on whichever provider `URMA_PROVIDER` selects.

use std::time::Duration;
use urma::{Access, Jetty, Jfc, Jfr, Request, Segment, TransMode, Urma};

const TIMEOUT: Duration = Duration::from_secs(10);

fn endpoint(urma: &Urma) -> urma::Result<(Jetty, Jfc, Segment)> {
    let context = urma.open()?;
    let jfc = Jfc::new(&context, 256)?;
    let jfr = Jfr::builder(&jfc, TransMode::Rc).build()?;
    let memory = Segment::builder(&context, 4096).access(Access::READ | Access::WRITE);
    Ok((Jetty::builder(&jfc, &jfr).build()?, jfc, memory.build()?))
}

fn main() -> urma::Result<()> {
    let urma = Urma::init()?;
    let (client, client_jfc, local) = endpoint(&urma)?;
    let (server, server_jfc, served) = endpoint(&urma)?;

    // Between processes, descriptors travel as bytes; `urma::cm` can do the exchange.
    client.bind(&client.context().import(&server.descriptor())?)?;
    server.bind(&server.context().import(&client.descriptor())?)?;
    let remote = client.context().import_segment(&served.descriptor())?;

    local.write(0, b"hello");
    client.post(Request::write(local.slice(0..5), remote.at(0)))?;
    client_jfc.complete(TIMEOUT)?;

    client.post(Request::read(local.slice(8..13), remote.at(0)))?;
    client_jfc.complete(TIMEOUT)?;

    server.post_recv(served.slice(64..128), 0)?;
    client.post(Request::send(local.slice(8..13)))?;
    let mut message = vec![0; server_jfc.complete(TIMEOUT)?.completion_len as usize];
    served.read(64, &mut message);

    let text = String::from_utf8_lossy(&message);
    println!("{text} from the {} provider", urma.provider().name());
    Ok(())
}
