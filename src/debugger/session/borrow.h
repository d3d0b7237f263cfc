// Puts questions to the traced process, on a thread that is stopped; see debugger/host_link.h.
#pragma once

#include "debugger/host_link.h"

// Gives whether this signal was the process's announcement.
bool borrow_take_announcement(pid_t process, const siginfo_t *signal);
void borrow_forget(void);
bool borrow_is_possible(void);
void borrow_note_stop(void); // see host_link_take_stop

// Gives false if there is no answer. The thread is left as it was, but for the details of the signal that stopped it.
bool borrow_ask(pid_t thread, LinkRequest *request);
// For the questions that have only an address and an answer; 0 if there is none.
uint64_t borrow_ask_about(pid_t thread, LinkQuestion question, uint64_t address);
