// The losses. The trainer is built apart: see trainer.ipp.
#pragma once

#include "../moments/evaluate.ipp"
#include "objective.ipp"
#include "sample_loss.ipp"
#include "task.ipp"
