## One player of a qloop policy, with plain HTTPRequest. For Godot 4.
## Checked with gdtoolkit; it has not been run in the engine.
##
## Add it as a node, and await each call before the next:
##     var action: int = await $QloopPlayer.begin([x, y])
##     action = await $QloopPlayer.step(reward, [x, y], game_over)
extends HTTPRequest

const ATTEMPTS := 2

@export var url := "http://127.0.0.1:8000/v1/policies/enemy"
## A player's token, if the service has keys.
@export var key := ""
## Played when the service does not answer.
@export var fallback_action := 0

var _prefix := Crypto.new().generate_random_bytes(8).hex_encode()
var _count := 0
# The episode, the state that the player is in, and the action chosen for it.
var _last := {}


func _ready() -> void:
	timeout = 0.25


## Starts an episode, and gives its first action.
func begin(state: Variant) -> int:
	_last = {"episode": _new_name(), "state": state}
	return await _choose(_last, state)


## Reports what the last action led to, and gives the next: -1 if the episode is over.
func step(reward: float, state: Variant, terminated := false) -> int:
	var transition := _last.duplicate()
	transition.merge(
		{"reward": reward, "next_state": state, "terminated": terminated, "id": _new_name()}
	)
	var action: int = await _choose(transition, state)
	return -1 if terminated else action


func _new_name() -> String:
	_count += 1
	return "%s-%09d" % [_prefix, _count]


func _choose(message: Dictionary, state: Variant) -> int:
	var reply: Dictionary = await _post(JSON.stringify(message))
	if reply.has("detail"):
		push_warning("qloop: %s" % reply["detail"])
	# Godot reads every JSON number as a float.
	var action := int(reply.get("action", fallback_action))
	_last = {"episode": message["episode"], "state": state, "action": action}
	return action


func _post(body: String) -> Dictionary:
	var headers := PackedStringArray(["Content-Type: application/json"])
	if key != "":
		headers.append("Authorization: Bearer " + key)
	# A transition's id makes it safe to send again.
	for _attempt in ATTEMPTS:
		if request(url + "/step", headers, HTTPClient.METHOD_POST, body) != OK:
			break
		var outcome: Array = await request_completed
		if outcome[0] == RESULT_SUCCESS:
			var reply: Variant = JSON.parse_string(outcome[3].get_string_from_utf8())
			return reply if reply is Dictionary else {}
	return {}
