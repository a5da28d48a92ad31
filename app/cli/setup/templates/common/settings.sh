# shellcheck shell=bash
# Shared by the scripts that `taskgauge setup` wrote beside this file.

export TASKGAUGE_URL=${TASKGAUGE_URL:-@URL@}
chosen_token_file=${TASKGAUGE_TOKEN_FILE:-}
# Only cron's scripts use this token. What it sends settles users' bills, so keep it from their jobs.
import_token_file=@IMPORT_TOKEN_FILE@
# A user who cannot read this file uses their own ~/.config/taskgauge/token.
default_token_file=@TOKEN_FILE@
if [[ -z $chosen_token_file && -r $default_token_file ]]; then
    export TASKGAUGE_TOKEN_FILE=$default_token_file
fi

# Further query parameters, each as &NAME=VALUE, such as '&recipe_pattern=...' or '&confidence=0.999'.
import_options=''
config_options=''

# call OUTPUT PATH [CURL_OPTION...]: the token goes through a pipe, so that `ps` does not show it.
call() {
    local token status
    token=$(<"${TASKGAUGE_TOKEN_FILE:-$HOME/.config/taskgauge/token}") || return
    status=$(curl --silent --show-error --connect-timeout 10 --max-time 3000 --output "$1" \
        --write-out '%{http_code}' --header @<(printf 'Authorization: Bearer %s\n' "$token") \
        "${@:3}" "$TASKGAUGE_URL/api/v1/$2") || return
    if [[ $status != 2* ]]; then
        echo "taskgauge: HTTP $status: $(head -c 1000 "$1")" >&2
        return 1
    fi
}

# begin_import [DAYS]: sets $since to an hour before the last good import, or else to DAYS ago.
begin_import() {
    exec 9>import.lock
    flock --nonblock 9 || exit 0
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    now=$(date +%s)
    since=$((now - ${1:-30} * 86400))
    if [[ -z ${1:-} && -s last-import ]]; then
        since=$(($(<last-import) - 3600))
    fi
}

# A job token imports too, but what it sends is not the scheduler's record.
use_import_token() {
    if [[ $chosen_token_file ]]; then
        return
    elif [[ -r $import_token_file && -s $import_token_file ]]; then
        TASKGAUGE_TOKEN_FILE=$import_token_file
    else
        echo "taskgauge: there is no readable token in $import_token_file, so this import does" \
            "not settle bills. Put a write token there, or set TASKGAUGE_TOKEN_FILE." >&2
    fi
}

# finish_import QUERY: sends $work/history, unless it is empty.
finish_import() {
    if [[ -s $work/history ]]; then
        use_import_token
        # With the encoding named, a stray byte in one job's name cannot stop the import.
        call "$work/report" "imports?encoding=utf-8&$1$import_options" \
            --request POST --upload-file "$work/history"
        if ! grep -q '"state": *"finished"' "$work/report"; then
            echo "taskgauge: the import did not finish: $(head -c 1000 "$work/report")" >&2
            return 1
        fi
    fi
    echo "$now" >last-import
}
