-- A Wireshark dissector for versions 1 and 2 of soft-urma's protocol; see docs/wire-protocol.md.
--
--   tshark -X lua_script:wireshark/soft-urma.lua -r run.1234.pcap
--
-- To keep it, copy it to ~/.local/lib/wireshark/plugins/.

local proto = Proto("soft_urma", "soft-urma")

local MAGIC, HEADER_SIZE = "sURM", 20

local KINDS = {
    [0] = "VERSION", "HELLO", "WELCOME", "OPEN", "DATA", "ACK", "PING", "CLOSE", "UM", "UM_READ", "PIECE", "SIZE",
    "SIZE_SEEN",
}
local FRAMES = {
    "SEND", "WRITE", "WRITE_IMM", "WRITE_NOTIFY", "READ", "ATOMIC", "MORE", "CANCEL", "RESUME",
    [16] = "DONE", [17] = "REFUSED", [18] = "NOT_READY", [19] = "INVITE", [20] = "FETCHED", [21] = "CLAIMED",
    [22] = "AGAIN",
}
local ATOMICS = {
    [0x20] = "CAS", [0x21] = "SWAP", [0x22] = "FADD", [0x23] = "FSUB",
    [0x24] = "FAND", [0x25] = "FOR", [0x26] = "FXOR",
}
local CAUSES = {
    [0] = "other", "no such segment", "wrong segment token", "out of range", "no READ right",
    "no WRITE right", "no ATOMIC right", "token id revoked", "misaligned", "no such queue",
    "wrong queue token", "wrong transport mode", "queue stopped", "bound elsewhere",
    "no group member", "receive too short", "receive unregistered",
}

---@type table<string, ProtoField>
local fields = {}

---@class Field
---@field name string
---@field size integer

---@param name string
---@param size integer In bytes.
---@param display integer? `base.DEC` unless given.
---@param names table<integer, string>?
---@return Field
local function number(name, size, display, names)
    local declare = ProtoField["uint" .. string.format("%d", 8 * size)]
    fields[name] = declare("soft_urma." .. name, name, display or base.DEC, names)
    return { name = name, size = size }
end

---@param name string
---@param size integer
---@return Field
local function bytes(name, size)
    fields[name] = fields[name] or ProtoField.bytes("soft_urma." .. name, name)
    return { name = name, size = size }
end

local HEADER = {
    bytes("magic", 4), number("version", 1), number("kind", 1, base.DEC, KINDS), bytes("reserved", 2),
    number("checksum", 4, base.HEX), number("incarnation", 8, base.HEX),
}
local UASID, STAMP, LENGTH = number("uasid", 4, base.HEX), number("stamp", 4), number("length", 4)
local GREETING = {
    number("identity", 8, base.HEX), UASID, number("first_port", 2), bytes("reserved", 2), bytes("cookie", 16),
}
local WINDOW = number("window", 4)
local FEEDBACK = {
    number("ack", 4), number("echo", 4), WINDOW, number("delay", 2), number("truncated", 1),
    bytes("reserved", 1),
}
local PACKET, REVISION = { number("packet", 4), STAMP }, { number("revision", 4) }
local PACKET_FLAGS = { number("ack_now", 1), number("more", 1), bytes("reserved", 2) }
local RANGE = { number("range.start", 4), number("range.end", 4) }
local MESSAGE = {
    number("target_id", 4), number("queue_token", 4, base.HEX), number("sender_id", 4), number("value", 8, base.HEX),
    number("target_type", 1, base.DEC, { [0] = "JFR", "jetty", "jetty group" }),
    number("trans_mode", 1, base.DEC, { "RM", "RC", [4] = "UM" }),
    number("opcode", 1, base.DEC, { [0] = "SEND", "SEND_WITH_IMM", "SEND_WITH_INV", "WRITE_WITH_IMM" }),
    number("hint", 1), number("solicited", 1),
}
local ACCESS = { number("addr", 8, base.HEX), number("token_id", 4), number("token", 4, base.HEX) }
local NOTIFY = {
    number("notify.addr", 8, base.HEX), number("notify.token_id", 4), number("notify.token", 4, base.HEX),
    number("notify.value", 8, base.HEX),
}
local FRAME_KIND = number("frame", 1, base.DEC, FRAMES)
local FRAME_HEAD = { number("payload_len", 2), number("op", 4), number("stream", 8, base.HEX) }

local ATOMIC, CAUSE = number("atomic", 1, base.HEX, ATOMICS), number("cause", 1, base.DEC, CAUSES)
local RNR_TIMER, CHUNK = number("min_rnr_timer", 1), { number("chunk.offset", 4), number("chunk.len", 4) }
local SPARE, MARK, SIZE = number("spare_receives", 1), number("mark", 4), number("size", 4)

---@class Layout
---@field details table<string, Field> What a frame's second byte is, where it is not reserved.
---@field parts table<string, Field[][]> The parts of fixed size after a datagram's header, and after a frame's head.

---@param message_end Field[] The last three bytes of a Message.
---@return Layout
local function common_layout(message_end)
    return {
        details = { ATOMIC = ATOMIC, REFUSED = CAUSE, NOT_READY = RNR_TIMER },
        parts = {
            HELLO = { { bytes("reserved", 32) } },
            WELCOME = { GREETING },
            OPEN = { GREETING },
            SEND = { { LENGTH }, MESSAGE, message_end },
            WRITE = { { LENGTH }, ACCESS },
            WRITE_IMM = { { LENGTH }, ACCESS, MESSAGE, message_end },
            WRITE_NOTIFY = { { LENGTH }, ACCESS, NOTIFY },
            READ = { { LENGTH }, ACCESS, CHUNK },
            ATOMIC = { { LENGTH }, ACCESS, { bytes("operand", 16), bytes("compare", 16) } },
        },
    }
end

local MESSAGE_ENDS = { { bytes("reserved", 3) }, { number("ordered", 1), number("knocks", 1), bytes("reserved", 1) } }
local v1, v2 = common_layout(MESSAGE_ENDS[1]), common_layout(MESSAGE_ENDS[2])
---@type Layout[] By wire version.
local LAYOUTS = { v1, v2 }

v1.parts.DATA = { FEEDBACK, PACKET, PACKET_FLAGS }
v1.parts.ACK = { FEEDBACK }
v1.parts.PING = { { STAMP } }
v1.parts.UM = { { UASID }, MESSAGE, MESSAGE_ENDS[1] }

v2.details.DONE, v2.details.INVITE = SPARE, SPARE
v2.parts.DATA = { FEEDBACK, PACKET, REVISION, PACKET_FLAGS }
v2.parts.PIECE = { FEEDBACK, PACKET, REVISION, PACKET_FLAGS, { number("piece.offset", 2), number("piece.total", 2) } }
v2.parts.ACK = { FEEDBACK, REVISION }
v2.parts.PING = { PACKET, REVISION, PACKET_FLAGS }
v2.parts.UM = { { UASID, number("target_uasid", 4, base.HEX), MARK }, MESSAGE, MESSAGE_ENDS[2] }
v2.parts.UM_READ = { { MARK, WINDOW } }
v2.parts.SIZE = { { SIZE } }
v2.parts.SIZE_SEEN = { { SIZE } }

bytes("payload", 0)
proto.fields = fields

local malformed = ProtoExpert.new("soft_urma.malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR)
proto.experts = { malformed }

---@class Reader
---@field tvb Tvb
---@field at integer
---@field values table<string, integer> The latest value of each field of up to 4 bytes.

--- Adds fields to the tree, and returns whether all were there.
---@param reader Reader
---@param tree TreeItem
---@param parts Field[][]?
---@return boolean
local function take(reader, tree, parts)
    for _, part in ipairs(parts or {}) do
        for _, field in ipairs(part) do
            if reader.at + field.size > reader.tvb:len() then
                return false
            elseif field.size > 0 then
                local range = reader.tvb(reader.at, field.size)
                tree:add_le(fields[field.name], range)
                reader.values[field.name] = field.size <= 4 and range:le_uint() or nil
                reader.at = reader.at + field.size
            end
        end
    end
    return true
end

--- Returns the frame's summary, or nothing if it is malformed.
---@param reader Reader
---@param parent TreeItem
---@return string?
local function take_frame(reader, parent)
    local start, values = reader.at, reader.values
    local layout = LAYOUTS[values.version]
    local name = FRAMES[reader.tvb(start, 1):uint()]
    local tree = parent:add(reader.tvb(start), name or "Unknown frame")
    local whole = name
        and take(reader, tree, { { FRAME_KIND, layout.details[name] or bytes("reserved", 1) }, FRAME_HEAD })
        and take(reader, tree, layout.parts[name])
        and take(reader, tree, { { bytes("payload", values.payload_len) } })
    if not whole then
        return nil
    end
    tree:set_len(reader.at - start)
    if name == "REFUSED" then
        return string.format("REFUSED (%s)", CAUSES[values.cause] or CAUSES[0])
    elseif name == "ATOMIC" then
        return string.format("ATOMIC (%s)", ATOMICS[values.atomic] or "unknown")
    elseif layout.parts[name] or values.payload_len > 0 then
        return string.format("%s %d B", name, layout.parts[name] and values.length or values.payload_len)
    end
    return name
end

--- Returns the datagram's summary, or nothing if it is malformed.
---@param reader Reader
---@param tree TreeItem
---@return string?
local function take_datagram(reader, tree)
    local values, len = reader.values, reader.tvb:len()
    take(reader, tree, { HEADER })
    local name, layout = KINDS[values.kind], LAYOUTS[values.version]
    if not layout then
        return string.format("Wire version %d, kind %d", values.version, values.kind)
    elseif not (name and take(reader, tree, layout.parts[name])) then
        return nil
    elseif name == "UM" then
        take(reader, tree, { { bytes("payload", len - reader.at) } })
        return string.format("UM to %d", values.target_id)
    elseif name == "PIECE" or name == "SIZE" then
        take(reader, tree, { { bytes("payload", len - reader.at) } })
    elseif name == "ACK" then
        while reader.at < len do
            if not take(reader, tree, { RANGE }) then
                return nil
            end
        end
        return string.format("ACK ack=%d", values.ack)
    elseif name == "DATA" then
        local frames = {}
        while reader.at < len do
            local frame = take_frame(reader, tree)
            if not frame then
                return nil
            end
            frames[#frames + 1] = frame
        end
        return string.format("DATA packet=%d ack=%d: %s", values.packet, values.ack, table.concat(frames, ", "))
    end
    return name
end

-- Ports follow from queue ids and a setting, so the protocol is known by its magic.
---@param tvb Tvb
---@param pinfo Pinfo
---@param root TreeItem
---@return boolean
local function dissect(tvb, pinfo, root)
    if tvb:len() < HEADER_SIZE or tvb:raw(0, #MAGIC) ~= MAGIC then
        return false
    end
    local tree = root:add(proto, tvb())
    local summary = take_datagram({ tvb = tvb, at = 0, values = {} }, tree)
    if not summary then
        tree:add_proto_expert_info(malformed)
    end
    pinfo.cols.protocol = "soft-urma"
    pinfo.cols.info = summary or "Malformed"
    return true
end

proto:register_heuristic("udp", dissect)

-- Another protocol has registered one of the default ports, and would be tried before a heuristic.
---@param tvb Tvb
---@param pinfo Pinfo
---@param root TreeItem
---@return integer
function proto.dissector(tvb, pinfo, root)
    return dissect(tvb, pinfo, root) and tvb:len() or 0
end
DissectorTable.get("udp.port"):add("22528-24559", proto)
