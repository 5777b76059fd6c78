//! Device memory that frees itself.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::Arc;

use sinnet_ops::backend::HostBuffer;
use sinnet_ops::{DType, Error, Result, Tensor};

use crate::driver::{Address, Driver};

/// Values in device memory.
pub(crate) struct Memory {
    driver: Arc<dyn Driver>,
    /// Null if there are no values.
    pub(crate) address: Address,
    pub(crate) dtype: DType,
    pub(crate) len: usize,
    /// If the memory is another library's, the object that keeps it alive. Otherwise it is from the
    /// driver's pool, and goes back there on drop.
    pub(crate) lender: Option<Arc<dyn Any + Send + Sync>>,
}

impl Memory {
    /// `len` arbitrary values.
    pub(crate) fn allocate(driver: &Arc<dyn Driver>, dtype: DType, len: usize) -> Result<Self> {
        // Kernels index with 32 bits, so the limit on tensors holds for working memory too.
        if len > Tensor::MAX_LEN {
            return Err(Error::TooLarge(vec![len]));
        }
        let address = if len == 0 { 0 } else { driver.allocate(len * dtype.size())? };
        Ok(Self { driver: driver.clone(), address, dtype, len, lender: None })
    }

    /// Memory that `lender` keeps alive.
    ///
    /// # Safety
    /// `address` must be that of `len` values on the driver's GPU for as long as `lender` lives.
    pub(crate) unsafe fn lent(
        driver: &Arc<dyn Driver>,
        address: Address,
        dtype: DType,
        len: usize,
        lender: Arc<dyn Any + Send + Sync>,
    ) -> Self {
        Self { driver: driver.clone(), address, dtype, len, lender: Some(lender) }
    }

    pub(crate) fn upload(driver: &Arc<dyn Driver>, values: &HostBuffer) -> Result<Self> {
        let bytes = values.to_le_bytes();
        let memory = Self::allocate(driver, values.dtype(), bytes.len() / values.dtype().size())?;
        if memory.len > 0 {
            // SAFETY: the allocation has the size of `bytes`.
            unsafe { driver.upload(&bytes, memory.address)? };
        }
        Ok(memory)
    }

    pub(crate) fn download(&self) -> Result<HostBuffer> {
        let mut bytes = vec![0; self.bytes()];
        if self.len > 0 {
            // SAFETY: `bytes` has the size of the allocation.
            unsafe { self.driver.download(self.address, &mut bytes)? };
        }
        Ok(HostBuffer::from_le_bytes(self.dtype, &bytes))
    }

    pub(crate) fn duplicate(&self) -> Result<Self> {
        let copy = Self::allocate(&self.driver, self.dtype, self.len)?;
        if self.len > 0 {
            // SAFETY: both allocations have this size.
            unsafe { self.driver.copy(self.address, copy.address, self.bytes())? };
        }
        Ok(copy)
    }

    pub(crate) fn zero(&self) -> Result<()> {
        // SAFETY: the size is the allocation's own.
        unsafe { self.driver.zero(self.address, self.bytes()) }
    }

    pub(crate) fn is_lent(&self) -> bool {
        self.lender.is_some()
    }

    pub(crate) fn belongs_to(&self, driver: &Arc<dyn Driver>) -> bool {
        Arc::ptr_eq(&self.driver, driver)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.len > 0 && !self.is_lent() {
            // SAFETY: the address came from this driver, and nothing else owns it.
            unsafe { self.driver.free(self.address) };
        }
    }
}
