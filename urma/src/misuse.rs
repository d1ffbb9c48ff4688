//! What must not compile. Each program is tested twice: with its wrong line it must fail, and with
//! the right one in its place it must compile, so that nothing else can be the cause.

macro_rules! misuse {
    ($($name:ident: $before:literal wrong $wrong:literal right $right:literal $after:literal)*) => {$(
        #[doc = concat!("```compile_fail\n", program!($before, $wrong, $after), "```")]
        #[doc = concat!("```no_run\n", program!($before, $right, $after), "```")]
        mod $name {}
    )*};
}

macro_rules! program {
    ($($line:literal),*) => {
        concat!(
            "use urma::*;\n",
            "fn program(jetty: Jetty, segment: Segment, remote: RemoteSegment,\n",
            "    mut bytes: Vec<u8>, client: cm::ConnectRequest,\n",
            "    mut buffer: Buffer, awaited: aio::Jetty) {\n",
            $($line, "\n",)*
            "}\n",
        )
    };
}

misuse! {
    words_outlive_their_segment:
        "let word = &segment.words()[0];"
        wrong "drop(segment);"
        right ""
        "word.load(std::sync::atomic::Ordering::Acquire);"

    a_request_outlives_its_segment:
        "let request = Request::send(segment.slice(..));"
        wrong "drop(segment);"
        right ""
        "jetty.post(request).unwrap();"

    a_request_outlives_its_inline_bytes:
        "let request = Request::send(Payload::inline(&bytes));"
        wrong "bytes.clear();"
        right ""
        "jetty.post(request).unwrap();"

    a_request_outlives_its_imported_segment:
        "let request = Request::read(&segment, remote.at(0));"
        wrong "drop(remote);"
        right ""
        "jetty.post(request).unwrap();"

    a_request_outlives_its_target:
        "let peer = jetty.context().import(&jetty.descriptor()).unwrap();
         let request = Request::send(&segment).to(&peer);"
        wrong "drop(peer);"
        right ""
        "jetty.post(request).unwrap();"

    a_receive_fills_plain_bytes:
        ""
        wrong "let buffer = &mut bytes[..];"
        right "let buffer = segment.slice(..);"
        "jetty.post_recv(buffer, 0).unwrap();"

    a_read_fills_inline_bytes:
        ""
        wrong "let buffer = Payload::inline(&bytes);"
        right "let buffer = segment.slice(..);"
        "jetty.post(Request::read(buffer, remote.at(0))).unwrap();"

    a_send_goes_on_reading_plain_bytes:
        ""
        wrong "let message = &bytes[..];"
        right "let message = Payload::inline(&bytes);"
        "jetty.post(Request::send(message)).unwrap();"

    a_segment_lends_plain_bytes:
        ""
        wrong "let view: &[u8] = &segment;"
        right "segment.read(0, &mut bytes); let view: &[u8] = &bytes;"
        "assert!(!view.is_empty());"

    a_buffer_is_used_in_flight:
        "let request = buffer.read_from(remote.at(0));"
        wrong "buffer[0] = 1;"
        right ""
        "jetty.post_owned(request).unwrap();"

    plain_bytes_outlast_the_post_of_their_buffer:
        "let view: &[u8] = &buffer;"
        wrong "jetty.post_recv_owned(buffer, 0).unwrap();"
        right ""
        "assert!(!view.is_empty());"

    a_buffer_is_in_two_requests:
        "let request = buffer.read_from(remote.at(0));"
        wrong "jetty.post_owned(request.clone()).unwrap();"
        right ""
        "jetty.post_owned(request).unwrap();"

    a_buffer_is_lent_to_a_request:
        ""
        wrong "jetty.post(Request::read(&buffer, remote.at(0))).unwrap();"
        right "jetty.post_owned(buffer.read_from(remote.at(0))).unwrap();"
        ""

    a_buffer_is_reused_after_its_future_is_dropped:
        ""
        wrong "drop(awaited.perform(buffer.read_from(remote.at(0))));"
        right "drop(awaited.perform(Request::read(&segment, remote.at(0))));"
        "buffer.fill(0);"

    a_vec_is_used_while_it_is_registered:
        "let own = Segment::builder_with(jetty.context(), bytes).build().unwrap();"
        wrong ""
        right "bytes = own.into_memory().unwrap().downcast().unwrap();"
        "bytes.clear();"

    borrowed_bytes_are_registered:
        ""
        wrong "let memory = &mut bytes[..];"
        right "let memory = bytes;"
        "Segment::builder_with(jetty.context(), memory).build().unwrap();"

    a_segment_is_used_after_its_memory_came_back:
        "let request = Request::send(&segment);"
        wrong "segment.into_memory().unwrap();"
        right ""
        "jetty.post(request).unwrap();"

    a_client_is_answered_twice:
        ""
        wrong "client.reject(&bytes).unwrap();"
        right ""
        "client.accept(&bytes).unwrap();"
}
