# shellcheck shell=bash
# The security checks that scripts/check-mutants deletes, one at a time. cargo-mutants changes
# operators and whole functions, but leaves out no statement and no single condition.
#
#   within FILE TESTS...
#       The file for the lines that follow, and the arguments of cargo test.
#   delete WHAT [BEFORE@]EXPRESSION [INSTEAD]
#       Replaces the first such expression that comes just after BEFORE, by default with ().

readonly GUARDS=(--package fyber-tests --test simulator -- guards::)
readonly KEM=(--package fyber-kem --lib --test it -- key_code bad_input::)
readonly PROTO=(--package fyber-proto --features alloc --test it)

within kem/src/fo.rs "${KEM[@]}"
delete 'the comparison of all but the last piece' 'differs |= difference(&ciphertext[offset..], piece)' \
  'differs = difference(&ciphertext[offset..], piece)'
delete 'implicit rejection' 'replace_if(@differs' 0
delete 'the secret in a rejection' 'rejection::<P, B>(self.backend, @z' '&[0; 32]'
within kem/src/key_code.rs "${KEM[@]}"
delete "the range of a key's pairs" 'largest < merge.range' true
delete "the range of a key's tail" 'value < level.odd.range' true

within proto/src/record.rs "${PROTO[@]}"
delete 'the end of the replay window' 'age >= WINDOW || self.seen & 1 << age != 0' \
  'if age >= WINDOW { return Ok(Opened { payload, echo, is_newest }) } else { self.seen & 1 << age != 0 }'
delete 'the memory of an overtaken record' 'self.seen |= 1 << age'
within proto/src/handshake/transcript.rs "${PROTO[@]}"
delete 'the suite in a transcript' 'suite.id()' 0
within proto/src/kem.rs "${PROTO[@]}"
delete 'the X25519 half of a hybrid' 'lattice.expose(), @x25519' '&[0; 32][..]'
delete 'the lattice half of a hybrid' 'lattice.expose()' '&[0; 32]'
within proto/src/hash.rs "${PROTO[@]}"
delete "the erasure of a generator's past" 'output.replace(&mut self.0)'

within gateway/src/core/mod.rs "${GUARDS[@]}" attacks::strangers attacks::floods
delete 'the MAC of a handshake packet' '!Uplink::is_authentic(datagram, &key.filter)' false
delete "a handshake's cookie" 'self.cookies.verify(now, path.remote, cookie)' true
delete 'the demand for a cookie under load' '!arrival.proven' false
delete 'the share of strangers in the queues' '!self.out.has_room_for_strangers(limits, is_insistent)' false
delete 'the bound on open handshakes' '>= @self.policy.limits.handshakes' usize::MAX
delete 'the size of a datagram' 'datagram.len() > MAX_DATAGRAM' false
within gateway/src/core/full.rs "${GUARDS[@]}"
delete 'revocation, in a Full' 'if @device.revoked' false
delete 'the suites of the class' '= (@verdict' None
within gateway/src/core/resume.rs "${GUARDS[@]}"
delete 'the admission of a Resume' 'self.admit(arrival, true)?'
delete 'the size of a Resume' 'message.len() <= MESSAGE_CAPACITY' true
delete "a ticket's class" 'ticket.allowed == class.suites' true
delete "a ticket's suite" 'ticket.suite == caller.suite' true
delete "a ticket's gateway key" '!device.keys.iter().any(is_its_key)' false
delete "a ticket's expiry" 'terms.needs_full(now)' false
within gateway/src/core/confirm.rs "${GUARDS[@]}"
delete 'a later session, at a first record' 'self.sessions.has_newer(candidate.terms.device, serial)' false
delete 'the configuration, at a first record' '!candidate.terms.fit(&self.policy)' false
delete 'a later session, once confirmed' '!self.sessions.has_newer(terms.device, serial)' true
delete 'the configuration, once confirmed' '= @terms.fit(&self.policy)' true
delete 'the registry, once confirmed' 'terms.describe(device)' true
delete 'no ticket from maintenance' 'new_ticket: @yields_ticket' '!matches!(self.made, Made::Resume)'
delete 'the address of a first record' 'peer.path.remote == path.remote' true
delete 'the one address of an exchange' 'caller.has_one_address' true
within gateway/src/core/terms.rs "${GUARDS[@]}"
delete "a session's gateway key" 'policy.keyring.serves(self.key_id)' true
delete "a session's epoch" 'device.epoch == self.epoch' true
delete 'a ticket from the future' 'elapsed < -CLOCK_SLACK_MILLIS' false
within gateway/src/core/peer.rs "${GUARDS[@]}"
delete 'the amplification limit' 'credit: @Some(0)' None
delete 'a new proof at a new address' 'if @has_moved' false
delete "a cookie's age" 'epoch.to_le_bytes()' '[0; 8]'
delete "a cookie's address" 'ip.octets()' '[0; 16]'
delete "a cookie's port" 'address.port()' 0
within gateway/src/core/session.rs "${GUARDS[@]}"
delete 'following only the newest record' 'record.is_newest' true
delete "credit only from the session's address" 'session.peer.path.remote == path.remote' true
delete "a session's cookie" 'self.cookies.verify(now, peer.path.remote, cookie)' true
delete 'the end of the session before' 'self.end(session.terms.device)'
delete "the end of a revoked device's session" 'self.end(device.row)'
within gateway/src/core/pending.rs "${GUARDS[@]}"
delete 'the memory of confirmed exchanges' 'self.finished.contains(&key)' false
within gateway/src/core/readings.rs "${GUARDS[@]}"
delete 'no readings in maintenance' 'session.maintenance.is_some()' false
delete 'no readings when overdue' 'session.terms.is_overdue(now)' false
delete 'no readings when overloaded' 'self.out.is_overloaded(&self.policy.limits)' false
within gateway/src/core/calls.rs "${GUARDS[@]}"
delete 'a new call only in the newest record' '!record.is_newest' false
delete 'no Rekey in maintenance' 'Request::Rekey if @is_ordinary' true
delete 'no Rekey when a Full is due' 'session.terms.needs_full(now)' false
delete 'no Rekey when overloaded' 'self.out.is_computing_too_much(&self.policy.limits)' false
delete 'no calls when overdue' 'session.terms.is_overdue(now)' false
delete 'no calls when overloaded' 'self.out.is_overloaded(&self.policy.limits)' false
delete 'no commands in maintenance' 'commands && @is_ordinary' true
delete 'no results in maintenance' 'report.filter(|_| @is_ordinary' true
delete 'a printable description' 'is_label(firmware, MAX_FIRMWARE)' true
delete 'only a node key that was asked for' 'done.has_asked_for(suite)' true
delete 'the validity of a node key' 'check_public_key(suite, key).is_ok()' true
within gateway/src/core/keys.rs "${GUARDS[@]}"
delete "a suite's keys only in its own session" 'carrier == suite' true
delete 'maintenance only with a suite of the class' \
  'class.provisioned().find(|&other| other == suite && works(other))' 'Some(suite)'
within gateway/src/store/sessions.rs "${GUARDS[@]}"
delete "a confirmation's epoch" 'device.epoch != epoch' false
delete "a confirmation's ticket" 'ticket != ticket_seen' false

within node/src/link/handshake.rs "${GUARDS[@]}"
delete "the MAC of the gateway's packets" '!body.is_authentic(datagram, key)' false
delete 'the handshake id' 'handshake.id != id' false
delete 'one retry in an attempt' 'Retry(suite) if @!intent.redirected' true
delete 'one call to maintenance in an attempt' 'Maintain(suite) if @!intent.redirected' true
delete 'only a suite that was offered' 'offered.contains(intent.suite)' true
delete 'the bound on cookies' '*cookies + 1' 0
delete 'the bound on key updates' 'self.maintenance_fulls > MAX_MAINTENANCE_FULLS' false
within node/src/link/session.rs "${GUARDS[@]}"
delete "a hint's tag" 'in_use && @is_ours' true
delete 'a hint only while an answer is due' '!(@in_use' true
delete 'the rate of hints' 'self.hints.admit(cx.now)' true
delete "an overtaken ack's status" '    if @is_newest' true
delete "an overtaken notice's status" 'Notice(status) if @is_newest' true
delete 'no ticket from a busy gateway' '!status.has(Status::BUSY)' true
delete 'the renewal of a session' 'now >= self.renew_at' false
within node/src/link/calls.rs "${GUARDS[@]}"
delete "a response's call id" 'call.id != id' false
delete 'no commands in maintenance, at the node' 'payload } if @!maintenance' true
delete 'gateway keys only where allowed' 'id } if @may_update(suite)' true
delete 'node keys only where allowed' 'fresh } if @may_update(suite)' true
delete 'keys only in maintenance' '            @maintenance' true
delete 'keys only for a supported suite' 'self.settings.supported().contains(suite)' true
delete "the reserve's keys only under the reserve" 'suite != Suite::RESERVE' true
within node/src/keys.rs "${GUARDS[@]}"
delete 'the validity of a gateway key' 'check_public_key(suite, &buffer[key_at.clone()])' 'Ok(())'
within node/src/link/mod.rs "${GUARDS[@]}" commands::a_kept_response
delete 'leaving a session before call ids wrap' 'session.is_out_of_call_ids()' false
within node/src/commands.rs "${GUARDS[@]}" commands::a_
delete 'running a command once' 'last.id == id' false
delete "a command's lifetime" '= Stage::Offered(@expires' 'expires.after_millis(1 << 40)'
within node/src/transfer.rs "${GUARDS[@]}" feigns_progress
delete 'the bound on what a transfer sends' 'self.sent < MAX_SENT' true
within node/src/node.rs "${GUARDS[@]}" weak_randomness
delete 'the boot count in the generator' 'boot.count.to_le_bytes()' '[0; 4]'
