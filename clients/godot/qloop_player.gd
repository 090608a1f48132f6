## One player of a qloop policy, with plain HTTPRequest. For Godot 4.
## Checked with gdtoolkit; it has not been run in the engine.
##
## Add it as a node, and await each call before the next:
##     await $QloopPlayer.create(["wait", "fire"], {"fields": {"hp": "number", "alert": "flag"}})
##     var action: int = await $QloopPlayer.begin({"hp": hp, "alert": alert})
##     action = await $QloopPlayer.step(reward, {"hp": hp, "alert": alert}, game_over)
##
## A call waits for the node's `timeout`, in real seconds, or for one second if that is 0.
extends HTTPRequest

## The service turned the key away. Set a new one: nothing that is queued is lost.
signal key_refused

const DEFAULT_DEADLINE := 1.0
const REQUEST_SECONDS := 10.0
const CREATE_SECONDS := 3.0
const LONGEST_PAUSE := 5.0
# In one request.
const MOST_STEPS := 200
const MOST_CHARACTERS := 250_000
const MOST_WARNINGS := 100
# No answer is 0. The key, the policy or the right to teach it may yet come back.
const WORTH_RETRYING := [0, 401, 403, 404, 408, 429]

@export var url := "http://127.0.0.1:8000/v1/policies/enemy"
## A player's token, if the service has keys.
@export var key := ""
## Played when the service does not answer. If the mask forbids it, any legal action is.
@export var fallback_action := 0
## How many undelivered transitions are kept.
@export var queue_size := 10_000
## From 0, random play, to 1, its best. Below 0, the policy explores in its own way.
@export_range(-1.0, 1.0) var skill := -1.0
## How many actions this build of the game has, or 0 if unsaid. `create` sets it.
@export var known_actions := 0

## How many actions were fallbacks.
var fallbacks := 0
## How many transitions a full queue turned away, or the service refused.
var dropped := 0

var _prefix := Crypto.new().generate_random_bytes(8).hex_encode()
var _count := 0
var _said := {}
# The episode, a copy of the state that the player is in, and the choice made for it.
var _episode := ""
var _state: Variant = null
var _choice := {}
# The skill that the choice was asked for at, or null.
var _asked_skill: Variant = null
# A batch for each transition, as JSON. Its id makes it safe to send again.
var _queue: Array[String] = []
# A question has a "query" and, once its request is over, an "answer". Empty if there is none.
var _unsent := {}
# The request under way: its question, how many batches it has, and when it began.
var _sent := {}
var _sent_batches := 0
var _sent_at := INF
var _pause := 0.0
var _retry_at := 0.0


func _init() -> void:
	# The queue is delivered while the game is paused, too.
	process_mode = PROCESS_MODE_ALWAYS
	request_completed.connect(_on_request_completed)


func _process(_delta: float) -> void:
	if _now() - _sent_at > maxf(REQUEST_SECONDS, timeout):
		cancel_request()
		_settle(0, {})
	_send()


func _notification(what: int) -> void:
	if what == NOTIFICATION_EXIT_TREE:
		# HTTPRequest cancels its request then, with no signal.
		_sent_at = INF
	elif what == NOTIFICATION_PREDELETE and not _queue.is_empty():
		push_warning("qloop: %d transitions never reached %s" % [_queue.size(), url])


## Makes the policy unless it exists, and gives whether it is there as asked for.
## `actions` is a count or a list of names. `blank` may have "fields", "state_size" and "kind".
## Only an admin key makes one. With any other, this only checks.
func create(actions: Variant, blank := {}) -> bool:
	known_actions = int(actions) if actions is int or actions is float else len(actions)
	var is_network := blank.has("state_size") or _has_real_number(blank.get("fields", {}))
	var asked := {"kind": "dqn" if is_network else "table", "actions": actions}
	asked.merge(blank, true)
	var http := HTTPRequest.new()
	http.timeout = CREATE_SECONDS
	add_child(http)
	var reply := [RESULT_CANT_CONNECT, 0, PackedStringArray(), PackedByteArray()]
	if http.request(url, _headers(), HTTPClient.METHOD_PUT, JSON.stringify(asked, "", false)) == OK:
		reply = await http.request_completed
	http.queue_free()
	var answer := _parsed(reply[0], reply[3])
	if answer.has("name") or answer.get("exists", false):
		return true
	_warn_once(str(answer.get("detail", "no answer from " + url)))
	return false


## Starts an episode, and gives its first action. A mask has a flag for each action.
func begin(state: Variant, mask: Array = []) -> int:
	_episode = _new_name()
	_state = _copy(state)
	return await _choose(mask, null)


## Reports what the last action led to, and gives the next: -1 if the episode is over.
## `played` is the action really played, if that was not the one given.
func step(
	reward: float,
	state: Variant = null,
	terminated := false,
	mask: Array = [],
	truncated := false,
	played := -1
) -> int:
	if _episode == "" or _choice.is_empty():
		push_error("qloop: no episode is under way: await begin() first")
		return -1
	if played >= 0 and played != _choice["action"]:
		_choice = {"action": played}
	var stretch := {
		"episode": _episode,
		"states": [_state, state],
		"actions": [_choice["action"]],
		"rewards": [reward],
		"masks": [_flags(mask)],
		"terminated": terminated,
		"truncated": truncated,
		"skill": _asked_skill,
	}
	if _choice.has("version"):
		stretch["version"] = int(_choice["version"])
		stretch["probabilities"] = [_choice["probability"]]
	_report(stretch)
	_state = _copy(state)
	if not (terminated or truncated):
		return await _choose(mask, _choice["action"])
	_episode = ""
	await _ask("")
	return -1


## Delivers what is queued, and gives how many transitions were not. Await it before quitting.
## It gives up as soon as the service is found to be away.
func close() -> int:
	while not _queue.is_empty():
		var before := _queue.size()
		_retry_at = 0.0
		await _ask("")
		if _queue.size() >= before:
			break
	return _queue.size() + dropped


func _choose(mask: Array, previous: Variant) -> int:
	var flags: Variant = _flags(mask)
	var query := {"state": _state, "mask": flags, "episode": _episode, "previous": previous}
	_asked_skill = null
	if skill >= 0.0:
		_asked_skill = skill
	query["skill"] = _asked_skill
	_choice = {}
	var answer: Dictionary = await _ask(_json(query))
	if not answer.has("action"):
		_warn_once("playing a fallback: %s" % answer.get("detail", "no action came in time"))
		fallbacks += 1
		answer = {"action": _fallback(flags)}
	# Godot reads every JSON number as a float.
	answer["action"] = int(answer["action"])
	_choice = answer
	return answer["action"]


func _fallback(flags: Variant) -> int:
	var legal := []
	for action in range(flags.size() if flags is Array else 0):
		if flags[action]:
			legal.append(action)
	return fallback_action if legal.is_empty() or fallback_action in legal else legal.pick_random()


func _report(stretch: Dictionary) -> void:
	var batch := _json({"id": _new_name(), "episodes": [stretch]})
	if _queue.size() >= queue_size:
		_warn_once("the queue is full, so new steps are dropped: see queue_size")
	elif batch != "":
		_queue.append(batch)
		return
	dropped += 1


# An empty query only has the queue sent. It always waits a frame, so no loop can freeze the game.
func _ask(query: String) -> Dictionary:
	var question := {"query": query}
	var deadline := timeout if timeout > 0.0 else DEFAULT_DEADLINE
	# Behind a request that is already late, there is no point in waiting.
	var until := _now() + (0.0 if _now() - _sent_at > deadline else deadline)
	var tree := Engine.get_main_loop() as SceneTree
	_unsent = question
	_send()
	await tree.process_frame
	while not question.has("answer") and _now() < until:
		await tree.process_frame
	return question.get("answer", {})


func _send() -> void:
	if _sent_at < INF or not is_inside_tree():
		return
	var batches := _oldest() if _now() >= _retry_at else PackedStringArray()
	var query: String = _unsent.get("query", "")
	if batches.is_empty() and query == "":
		_unsent["answer"] = {}
		return
	_sent = _unsent
	_unsent = {}
	_sent_batches = batches.size()
	_sent_at = _now()
	var known := str(known_actions) if known_actions > 0 else "null"
	var parts := [",".join(batches), query, known]
	var body := '{"batches":[%s],"queries":[%s],"known_actions":%s}' % parts
	# The engine's own timer runs by Engine.time_scale, and would cut off a slow delivery.
	var kept := timeout
	timeout = 0.0
	var error := request(url + "/play", _headers(), HTTPClient.METHOD_POST, body)
	timeout = kept
	if error != OK:
		_settle(0, {})


func _headers() -> PackedStringArray:
	var headers := PackedStringArray(["Content-Type: application/json"])
	if key != "":
		headers.append("Authorization: Bearer " + key)
	return headers


# One with no bins, which a table cannot take.
func _has_real_number(fields: Dictionary) -> bool:
	for form in fields.values():
		var found: bool = form is String and form == "number"
		if form is Dictionary and form.has("fields"):
			found = _has_real_number(form["fields"])
		elif form is Dictionary and not form.has("choices"):
			found = form.get("type", "number") == "number" and not form.has("bins")
		if found:
			return true
	return false


# Empty unless the reply is a JSON object.
func _parsed(result: int, body: PackedByteArray) -> Dictionary:
	var json := JSON.new()
	var is_read := result == RESULT_SUCCESS and json.parse(body.get_string_from_utf8()) == OK
	return json.data if is_read and json.data is Dictionary else {}


func _oldest() -> PackedStringArray:
	var batches := PackedStringArray()
	var characters := 0
	for at in range(mini(_queue.size(), MOST_STEPS)):
		characters += _queue[at].length()
		if at > 0 and characters > MOST_CHARACTERS:
			break
		batches.append(_queue[at])
	return batches


func _on_request_completed(
	result: int, status: int, headers: PackedStringArray, body: PackedByteArray
) -> void:
	if _sent_at == INF:
		return
	var reply := _parsed(result, body)
	_settle(0 if reply.is_empty() else status, reply)
	for header in headers:
		if header.to_lower().begins_with("retry-after:"):
			_retry_at = maxf(_retry_at, _now() + header.get_slice(":", 1).strip_edges().to_float())
	if status == 401:
		key_refused.emit()


func _settle(status: int, reply: Dictionary) -> void:
	var choices: Array = reply.get("choices", [])
	_sent["answer"] = {} if choices.is_empty() else choices[0]
	_sent_at = INF
	if (status == 0 or status >= 400) and status != 429:
		_warn_once(str(reply.get("detail", "no answer from " + url)))
	if _sent_batches == 0:
		return
	if status in WORTH_RETRYING or status >= 500:
		_pause = minf(2.0 * _pause + 0.05, LONGEST_PAUSE) * randf_range(0.8, 1.0)
		_retry_at = _now() + _pause
		return
	_pause = 0.0
	dropped += _sent_batches if status >= 400 else int(reply.get("rejected", 0))
	for fault in reply.get("errors", []):
		_warn_once(str(fault))
	for _batch in range(_sent_batches):
		_queue.remove_at(0)


# Godot may write NaN and INF as words, for which the service would refuse a whole request.
func _json(message: Dictionary) -> String:
	var text := JSON.stringify(message)
	if JSON.new().parse(text) == OK:
		return text
	_warn_once("a state or a reward has a number that is not finite")
	return ""


# The game may change its own array in place. This copies every kind, however nested.
func _copy(state: Variant) -> Variant:
	return bytes_to_var(var_to_bytes(state))


func _flags(mask: Array) -> Variant:
	if mask.is_empty():
		return null
	var flags := []
	for flag in mask:
		flags.append(true if flag else false)
	return flags


func _new_name() -> String:
	_count += 1
	return "%s-%09d" % [_prefix, _count]


func _now() -> float:
	return Time.get_ticks_msec() / 1000.0


func _warn_once(text: String) -> void:
	if not _said.has(text) and _said.size() < MOST_WARNINGS:
		_said[text] = true
		push_warning("qloop: " + text)
